#include "runtime/tools/record/deadlock_detector.h"

#include <linux/futex.h>
#include <sys/wait.h>

namespace skidless::record {

bool DeadlockDetector::waits_for_ever(const guest::Syscall& call) {
  switch (call.number) {
    case SYS_futex: {
      const uint64_t command = call.args[1] & FUTEX_CMD_MASK & UINT32_MAX;
      return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && call.args[3] == 0;
    }
    case SYS_wait4: return (call.args[2] & WNOHANG) == 0;
    case SYS_waitid: return (call.args[3] & WNOHANG) == 0;
    case SYS_pause:
    case SYS_rt_sigsuspend: return true;
    case SYS_alarm:
    case SYS_setitimer:
    case SYS_timer_settime: session_.has_timers = true; return false;
    default: return false;
  }
}

}  // namespace skidless::record
