#include "frontend/launch/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "frontend/launch/signals.h"

namespace skidless::launch {
namespace {

bool sent_by(const siginfo_t& info, pid_t sender) {
  const bool names_sender = info.si_code == SI_USER || info.si_code == SI_QUEUE || info.si_code == SI_TKILL;
  return names_sender && info.si_pid == sender;
}

void pass_to(pid_t receiver, siginfo_t info) {
  // Only a queued signal can keep its sender and its value.
  if (info.si_code == SI_QUEUE && sys::call(SYS_rt_sigqueueinfo, receiver, info.si_signo, &info) == 0) return;
  kill(receiver, info.si_signo);
}

void pass_group_signal(pid_t program, int signal) {
  const pid_t group = getpgid(program);
  if (group == getpgrp()) return;
  // A program that made a group of its own has missed the signal. Had it been the leader in our place,
  // the two groups would be one.
  kill(group == program && getpgrp() == getpid() ? -program : program, signal);
}

void route(const siginfo_t& info, pid_t program, Watchdog& watchdog) {
  const bool tells_of_a_child = info.si_signo == SIGCHLD && info.si_code > 0;
  if (tells_of_a_child) return;
  const bool for_the_group = watchdog.also_got(info.si_signo);
  if (sent_by(info, watchdog.pid())) return;
  if (for_the_group) {
    pass_group_signal(program, info.si_signo);
  } else if (!sent_by(info, program)) {
    pass_to(program, info);
  } else if (const pid_t caller = getppid(); caller != 0) {
    // The program signals its parent, as an X server does when it is ready. It means our caller.
    pass_to(caller, info);
  }
}

}  // namespace

WaitResult supervise(pid_t program, Watchdog& watchdog) {
  for (;;) {
    route(await_signal(), program, watchdog);
    // All signals come before the program's state, since a SIGCONT among them undoes a stop.
    while (const auto info = take_pending_signal(kAllSignals)) route(*info, program, watchdog);
    WaitResult result;
    // The first process of a pid namespace has the orphans for children, too.
    for (pid_t ended = 0; getpid() == 1 && (ended = wait4(-1, &result.status, WNOHANG, &result.usage)) > 0;) {
      if (ended == program) return result;
    }
    const pid_t changed = wait4(program, &result.status, WNOHANG | WUNTRACED, &result.usage);
    if (changed < 0) internal_error("the program is no longer a child of the front end");
    if (changed == 0) continue;
    if (!WIFSTOPPED(result.status)) return result;
    watchdog.watch_stopped_program();
    take_default_action(WSTOPSIG(result.status));
  }
}

}  // namespace skidless::launch
