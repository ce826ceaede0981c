#pragma once

#include <sys/types.h>

#include <utility>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::cli {

// A second child of the front end, in the same process group, for what the front end cannot do itself:
//  - A signal does not say whether it was sent to one process or to the whole group. Nobody addresses the
//    witness, so it gets only the second kind. Linux signals the newest member of a group first, so the
//    witness has its copy by the time that the front end asks.
//  - While the front end is stopped, it cannot see that someone has continued or killed the program.
//  - When the front end is killed, the program must go too. PR_SET_PDEATHSIG would show to the program, and
//    would not outlast a change of user.
class Witness {
 public:
  // All signals must be blocked.
  static Result<Witness> start(pid_t program);
  Witness(Witness&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), channel_(std::move(other.channel_)) {}
  Witness& operator=(Witness&&) = delete;
  ~Witness();

  pid_t pid() const { return pid_; }
  // Uses up the witness's copy of the signal, if it has one.
  bool also_got(int signal);
  // Until the next question, the witness sends the front end SIGCONT whenever the program is not stopped.
  void watch_stopped_program();

 private:
  Witness(pid_t pid, Fd channel) : pid_(pid), channel_(std::move(channel)) {}
  bool continue_if_stopped() const;

  pid_t pid_;
  Fd channel_;
};

}  // namespace skidless::cli
