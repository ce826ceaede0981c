#pragma once

#include <sys/types.h>

#include <utility>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::launch {

// A second child of the front end, in the same process group, for what the front end cannot do itself:
//  - A signal does not say whether it was sent to one process or to the whole group. Nobody addresses the
//    watchdog, so it gets only the second kind. Linux signals the newest member of a group first, so the
//    watchdog has its copy by the time that the front end asks.
//  - While the front end is stopped, it cannot see that someone has continued or killed the program.
//  - When the front end is killed, the program must go too. PR_SET_PDEATHSIG would show to the program, and
//    would not outlast a change of user.
class Watchdog {
 public:
  // All signals must be blocked.
  static Result<Watchdog> start(pid_t program);
  Watchdog(Watchdog&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), channel_(std::move(other.channel_)) {}
  Watchdog& operator=(Watchdog&&) = delete;
  ~Watchdog();

  pid_t pid() const { return pid_; }
  // Uses up the watchdog's copy of the signal, if it has one.
  bool also_got(int signal);
  // Until the next question, the watchdog sends the front end SIGCONT whenever the program is not stopped.
  void watch_stopped_program();

 private:
  Watchdog(pid_t pid, Fd channel) : pid_(pid), channel_(std::move(channel)) {}
  bool continue_if_stopped() const;

  pid_t pid_;
  Fd channel_;
};

}  // namespace skidless::launch
