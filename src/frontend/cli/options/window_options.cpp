#include "frontend/cli/options/window_options.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/text.h"

namespace skidless::cli {
namespace {

Error cannot_control(std::string_view name, std::string cause) {
  return {.what = fmt::format("cannot take commands or answer them through '{}'", name),
          .cause = std::move(cause),
          .remedy = "write it like --control fifo:COMMANDS[,ANSWERS], after mkfifo, or fd:N[,M]"};
}

// Open for both, it neither waits for a peer nor ends with one.
Result<Fd> open_fifo(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISFIFO(status.st_mode))
    return cannot_control(path, "it is no FIFO");
  Fd fd(sys::call(SYS_open, path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  if (!fd) return cannot_control(path, describe_errno(fd.get()));
  return fd;
}

Result<Fd> copy_descriptor(const std::string& number, int wrong_mode) {
  Fd fd(sys::call(SYS_fcntl, parse_number<int>(number).value_or(-1), F_DUPFD_CLOEXEC, 0));
  if (!fd || (fcntl(fd.get(), F_GETFL) & O_ACCMODE) == wrong_mode)
    return cannot_control(number, "no descriptor of that number is open for it");
  return fd;
}

Result<> open_control(std::string_view text, launch::WindowRequest& request) {
  std::string_view names = text;
  const std::string_view kind = take_until(names, ':');
  if (kind != "fifo" && kind != "fd") return cannot_control(text, "it starts with neither fifo: nor fd:");
  const auto open = [&](std::string_view name, int wrong_mode, Fd& into) -> Result<> {
    auto fd = kind == "fifo" ? open_fifo(std::string(name)) : copy_descriptor(std::string(name), wrong_mode);
    if (!fd) return fd.error();
    into = std::move(*fd);
    return {};
  };
  const std::string_view commands = take_until(names, ',');
  if (kind == "fifo" && commands == names)
    return cannot_control(text, "the answers would come back as commands");
  if (auto opened = open(commands, O_WRONLY, request.commands); !opened || names.empty()) return opened;
  return open(names, O_RDONLY, request.answers);
}

}  // namespace

void WindowOptions::add_to(Syntax& syntax) {
  syntax.options.push_back(
      {"-D,--delay", "MS", "Leave out the first MS milliseconds; -1 waits for --control", &delay_});
  syntax.options.push_back({"--control", "fifo:CTL[,ACK]",
                            "Pause and resume when a FIFO, or fd:N, says disable and enable", &control_});
}

Option WindowOptions::interval_option() {
  return {"-I,--interval-print", "MS", "Report the new counts every MS milliseconds", &interval_};
}

Result<launch::WindowRequest> WindowOptions::request(std::string_view scope,
                                                     std::string_view of_whole_run) const {
  using std::chrono::milliseconds;
  if ((delay_ || control_) && !of_whole_run.empty()) {
    return Error{.what = fmt::format("cannot use --delay or --control with {}", of_whole_run),
                 .cause = "that is of a whole run",
                 .remedy = "leave one of them out"};
  }
  if ((delay_ || control_ || interval_) && !scope.empty()) {
    return Error{.what = fmt::format("cannot use --delay, --control or -I with {}", printable(scope)),
                 .cause = "a run is narrowed either by time or by what it does",
                 .remedy = "leave one of them out"};
  }
  launch::WindowRequest request;
  const int delay = parse_number<int>(delay_.value_or("0")).value_or(INT32_MIN);
  if (delay < (control_ ? -1 : 0)) {
    return Error{.what = fmt::format("cannot wait for '{}' milliseconds", delay_.value_or("")),
                 .cause = "a delay is a whole number, or -1 to wait for an `enable` from --control",
                 .remedy = "write it like --delay 2000"};
  }
  request.starts_paused = delay != 0;
  if (delay > 0) request.resumes_after = milliseconds(delay);
  if (interval_) {
    request.interval = milliseconds(parse_number<int>(*interval_).value_or(0));
    if (request.interval->count() <= 0) {
      return Error{.what = fmt::format("cannot report every '{}' milliseconds", *interval_),
                   .cause = "an interval is a whole number from 1 up",
                   .remedy = "write it like -I 1000"};
    }
  }
  if (const auto opened = control_ ? open_control(*control_, request) : Result<>(); !opened)
    return opened.error();
  return request;
}

}  // namespace skidless::cli
