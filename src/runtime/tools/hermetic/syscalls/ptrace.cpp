// Stopping and resuming a thread with ptrace, as LeakSanitizer does, at a fixed point of the schedule.
#include <sys/ptrace.h>

#include "runtime/tools/hermetic/endings.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {

Answer sys_ptrace(const Caller& caller, const Syscall& call) {
  if (call.number != SYS_ptrace) return std::nullopt;
  RunState& run = caller.run;
  constexpr uint64_t kFollowsChildren = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
  if ((call.args[0] == PTRACE_SEIZE || call.args[0] == PTRACE_SETOPTIONS) &&
      (call.args[3] & kFollowsChildren) != 0)
    return caller.refuse("ptrace of a tracee's children",
                         "a thread cannot leave the hermetic schedule in the middle of a clone", EINVAL);
  run.is_traced = true;
  // A tracee also stops for each signal, and its tracer gets SIGCHLD.
  run.kernel_sends_signals = true;
  Task* tracee = run.task(run.ids.shown(static_cast<int>(call.args[1])));
  const long result = caller.forward(call);
  if (result < 0 || tracee == nullptr) return result;
  switch (call.args[0]) {
    case PTRACE_ATTACH:
    case PTRACE_INTERRUPT: note_thread_stop(*tracee); break;
    case PTRACE_CONT:
    case PTRACE_DETACH:
      if (tracee->is_stopped) tracee->is_away = tracee->is_stopped = false;
      break;
    default: break;
  }
  return result;
}

}  // namespace skidless::hermetic
