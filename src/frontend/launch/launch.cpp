#include "frontend/launch/launch.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frontend/launch/descriptors.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/path_search.h"
#include "frontend/launch/runtime_program.h"
#include "frontend/launch/signals.h"
#include "frontend/launch/supervisor.h"

namespace skidless::launch {
namespace {

// See runtime/guest/image/handoff.h.
[[noreturn]] void start_program(int runtime_fd, int shm_fd, const std::string& path,
                                std::span<const std::string> command) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; entry++) environment.emplace_back(*entry);
  environment.push_back(fmt::format("SKIDLESS_START={},{},{}", shm_fd, runtime_fd, path));
  exec_runtime(runtime_fd, shm_fd, command, environment);
}

std::chrono::nanoseconds duration_of(timeval time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

}  // namespace

report::Ending ending_of(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.exit_status = WEXITSTATUS(status)};
}

Result<Finished> run_under_runtime(std::span<const std::string> command, int shm_fd,
                                   const std::function<void()>& after_fork,
                                   const std::function<void()>& before_exec) {
  const auto path = find_program(command.front(), getenv("PATH"));
  if (!path) return path.error();
  const auto runtime = open_runtime();
  if (!runtime) return runtime.error();
  // The program waits at this gate until the watchdog is there. If the gate closes instead, it gives up.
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
    find_saved_translations(shm_fd);
    if (before_exec) before_exec();
    start_program(runtime->get(), shm_fd, *path, command);
  }
  auto watchdog = Watchdog::start(*program);
  if (!watchdog) return watchdog.error();
  if (after_fork) after_fork();

  const auto start = std::chrono::steady_clock::now();
  send(gate->first.get(), &go, 1, MSG_NOSIGNAL);
  close_inherited_pipes();
  const auto [status, usage] = supervise(*program, *watchdog);
  return Finished{ending_of(status),
                  {.elapsed = std::chrono::steady_clock::now() - start,
                   .user = duration_of(usage.ru_utime),
                   .system = duration_of(usage.ru_stime)}};
}

}  // namespace skidless::launch
