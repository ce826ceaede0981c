#include "cli/launch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "base/fatal.h"
#include "cli/descriptors.h"
#include "cli/fork.h"
#include "cli/path_search.h"
#include "cli/signals.h"
#include "cli/supervisor.h"

namespace skidless::cli {
namespace {

constexpr const char* kRuntimeFromPrefix = "libexec/skidless/skidless-runtime";
constexpr const char* kReinstall = "build or install skidless again, and keep its bin and libexec together";

Result<Fd> open_runtime() {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) {
    return Error{.what = "cannot find the runtime",
                 .cause = fmt::format("/proc/self/exe: {}", error.message()),
                 .remedy = "mount /proc"};
  }
  const std::string path = self.parent_path().parent_path() / kRuntimeFromPrefix;
  Fd runtime(sys::call(SYS_open, path.c_str(), O_PATH | O_CLOEXEC));
  if (runtime) return runtime;
  return Error{.what = fmt::format("cannot open the runtime {}", path),
               .cause = describe_errno(runtime.get()),
               .remedy = kReinstall};
}

// The program's environment travels as arguments, so that its LD_PRELOAD and the like never act on the
// runtime.
[[noreturn]] void exec_runtime(int runtime_fd, int ledger_fd, const std::string& path,
                               std::span<const std::string> command) {
  const std::string ledger_number = std::to_string(ledger_fd);
  const std::string runtime_number = std::to_string(runtime_fd);
  const std::string word_count = std::to_string(command.size());
  std::vector<const char*> argv{"skidless-runtime",     "start",      ledger_number.c_str(),
                                runtime_number.c_str(), path.c_str(), word_count.c_str()};
  for (const std::string& word : command) argv.push_back(word.c_str());
  for (char** entry = environ; *entry != nullptr; entry++) argv.push_back(*entry);
  argv.push_back(nullptr);

  fcntl(ledger_fd, F_SETFD, 0);
  fcntl(runtime_fd, F_SETFD, 0);
  const char* const no_environment = nullptr;
  const long error = sys::call(SYS_execveat, runtime_fd, "", argv.data(), &no_environment, AT_EMPTY_PATH);
  exit_with({.what = "cannot start the runtime",
             .cause = describe_errno(error),
             .remedy = error == -E2BIG ? "shorten the arguments or the environment" : kReinstall});
}

std::chrono::nanoseconds duration_of(timeval time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

report::Ending ending_of(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.exit_status = WEXITSTATUS(status)};
}

}  // namespace

Result<Finished> run_under_runtime(std::span<const std::string> command, int ledger_fd,
                                   const std::function<void()>& after_fork,
                                   const std::function<void()>& before_exec) {
  const auto path = find_program(command.front(), getenv("PATH"));
  if (!path) return path.error();
  const auto runtime = open_runtime();
  if (!runtime) return runtime.error();
  // The program waits at this gate until the witness is there. If the gate closes instead, it gives up.
  auto gate = open_channel();
  if (!gate) return gate.error();
  char go = 0;

  const CallerSignals caller_signals = CallerSignals::take_over();
  const auto program = fork_process();
  if (!program) return program.error();
  if (*program == 0) {
    gate->first = Fd();
    if (read(gate->second.get(), &go, 1) != 1) _exit(kOwnErrorStatus);
    caller_signals.restore();
    if (before_exec) before_exec();
    exec_runtime(runtime->get(), ledger_fd, *path, command);
  }
  auto witness = Witness::start(*program);
  if (!witness) return witness.error();
  if (after_fork) after_fork();

  const auto start = std::chrono::steady_clock::now();
  send(gate->first.get(), &go, 1, MSG_NOSIGNAL);
  close_inherited_pipes();
  const auto [status, usage] = supervise(*program, *witness);
  return Finished{ending_of(status),
                  {.elapsed = std::chrono::steady_clock::now() - start,
                   .user = duration_of(usage.ru_utime),
                   .system = duration_of(usage.ru_stime)}};
}

}  // namespace skidless::cli
