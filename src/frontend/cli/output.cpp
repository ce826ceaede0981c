#include "frontend/cli/output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "base/number.h"
#include "frontend/launch/signals.h"

namespace skidless::cli {
namespace {

Error cannot_write(std::string_view name, long error) {
  const bool is_full = error == -ENOSPC || error == -EDQUOT || error == -EFBIG;
  return {.what = fmt::format("cannot write to {}", name),
          .cause = describe_errno(error),
          .remedy = is_full ? "make room there, or send the output elsewhere"
                            : "send the output to a file or a stream that can be written"};
}

Fd open_for_writing(const std::string& path, int flags) {
  return Fd(sys::call(SYS_open, path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666));
}

bool is_writable(int fd) { return (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY; }

bool names_file_of(const std::string& path, int fd) {
  struct stat named {};
  struct stat opened {};
  return stat(path.c_str(), &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

// Signals are blocked once a program has run. Only a reader that makes us wait lets these through.
constexpr launch::SignalSet kBlockedAfterRun =
    ~(launch::only(SIGHUP) | launch::only(SIGINT) | launch::only(SIGQUIT) | launch::only(SIGTERM) |
      launch::only(SIGTSTP));

void wait_for_room(int fd, launch::SignalSet blocked) {
  pollfd polled{.fd = fd, .events = POLLOUT};
  sys::call(SYS_ppoll, &polled, 1, nullptr, &blocked, sizeof blocked);
}

long write_all(int fd, std::string_view text, launch::SignalSet blocked) {
  while (!text.empty()) {
    wait_for_room(fd, blocked);
    const long written = sys::call(SYS_write, fd, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    // The program may have made a stream that we share non-blocking.
    if (written == -EAGAIN || written == -EINTR) continue;
    if (written < 0) return written;
    text.remove_prefix(static_cast<size_t>(written));
  }
  return 0;
}

}  // namespace

Result<Output> Output::stream(int fd) {
  const char* name = fd == STDOUT_FILENO ? "stdout" : "stderr";
  if (!is_writable(fd)) return cannot_write(name, -EBADF);
  Fd copy(sys::call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) return cannot_write(name, copy.get());
  return Output(std::move(copy), name, Kind::Stream);
}

Result<Output> Output::file(const std::string& path) {
  // Opening /dev/stdout anew would start at the top of a file, over what the program wrote there.
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (names_file_of(path, fd) && is_writable(fd)) return stream(fd);
  }
  if (Fd made = open_for_writing(path, O_CREAT | O_EXCL)) return Output(std::move(made), path, Kind::NewFile);
  Fd fd = open_for_writing(path, O_CREAT);
  if (!fd) return cannot_write(fmt::format("'{}'", path), fd.get());
  struct stat file {};
  fstat(fd.get(), &file);
  return Output(std::move(fd), path, S_ISREG(file.st_mode) ? Kind::OldFile : Kind::Stream);
}

Output::~Output() {
  if (kind_ == Kind::NewFile && names_file_of(name_, fd_.get())) unlink(name_.c_str());
}

void Output::write_early(std::string_view text) {
  if (early_error_ == 0 && kind_ != Kind::Stream) early_error_ = empty_file();
  kind_ = Kind::Stream;
  if (early_error_ == 0) early_error_ = write_all(fd_.get(), text, launch::kAllSignals);
}

Result<> Output::write(std::string_view text) {
  long error = kind_ == Kind::Stream ? early_error_ : empty_file();
  if (error == 0) error = write_all(fd_.get(), text, kBlockedAfterRun);
  // A network file system may tell of a failure only now.
  if (error == 0) error = sys::call(SYS_close, fd_.release());
  if (error != 0) return cannot_write(name_, error);
  return {};
}

long Output::empty_file() {
  kind_ = Kind::OldFile;
  if (names_file_of(name_, fd_.get())) return sys::call(SYS_ftruncate, fd_.get(), 0);
  // The program has removed or replaced the file, as `make clean` might.
  fd_ = open_for_writing(name_, O_CREAT | O_TRUNC | O_NONBLOCK);
  return fd_ ? 0 : fd_.get();
}

size_t width_for(int fd) {
  constexpr size_t kUsual = 120;
  constexpr size_t kLeast = 60;
  winsize terminal{};
  ioctl(fd, TIOCGWINSZ, &terminal);
  const char* chosen = getenv("COLUMNS");
  const size_t width = parse_number<uint16_t>(chosen != nullptr ? chosen : "").value_or(terminal.ws_col);
  return width == 0 ? kUsual : std::max(width, kLeast);
}

Result<report::Ending> ending_after(const Result<>& written, report::Ending program) {
  if (written) return program;
  if (program.signal == 0) return written.error();
  // A shell must still see that Ctrl-C ended the command, or it would go on with its script.
  std::fputs(written.error().message().c_str(), stderr);
  return program;
}

Result<report::Ending> print_and_end(std::string_view text) {
  auto output = Output::stream(STDOUT_FILENO);
  if (!output) return output.error();
  if (const auto written = output->write(text); !written) return written.error();
  return report::Ending{};
}

}  // namespace skidless::cli
