#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>

#include "frontend/cli/stat_test.h"

namespace skidless::test {

// Prints its pid and its parent's, and then a line for each signal that it gets, until SIGRTMAX. That
// is the last that any process takes, so what was sent before it shows before it.
inline constexpr std::string_view kSignalLogger = R"(
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char** argv) {
  if (argc > 1) setpgid(0, 0);
  sigset_t logged;
  sigfillset(&logged);
  sigdelset(&logged, SIGTSTP);
  sigdelset(&logged, SIGCONT);
  sigprocmask(SIG_SETMASK, &logged, 0);
  dprintf(1, "%d\n%d\n", getpid(), getppid());
  for (;;) {
    siginfo_t info;
    if (sigwaitinfo(&logged, &info) < 0) continue;
    if (info.si_signo == SIGRTMAX) return 0;
    dprintf(1, info.si_code == SI_QUEUE ? "%d with %d\n" : "%d\n", info.si_signo, info.si_value.sival_int);
  }
})";

// A command that runs the logger, once the logger is ready.
class Logged : public Process {
 public:
  explicit Logged(const Argv& command, const RunOptions& options = {})
      : Process(command, options), logger(std::stoi(read_line())), parent(std::stoi(read_line())) {}

  // Ends the logger through its parent, and returns the lines that have not been read.
  std::string rest_of_log() {
    kill(parent, SIGRTMAX);
    const Outcome outcome = finish();
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    return outcome.out;
  }

  const pid_t logger;
  const pid_t parent;
};

}  // namespace skidless::test
