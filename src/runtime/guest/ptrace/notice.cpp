#include "runtime/guest/ptrace/notice.h"

#include "base/own_memory.h"
#include "base/sys.h"

namespace skidless::guest {

long send_notice(int pid, int tid, Notice notice, uint32_t value) {
  siginfo_t info{};
  info.si_code = SI_QUEUE;
  info.si_int = static_cast<int>(value);
  info = notice.put_in(info);
  return sys::call(SYS_rt_tgsigqueueinfo, pid, tid, info.si_signo, &info);
}

bool is_own_timer(const siginfo_t& info) {
  return info.si_code == SI_TIMER && own_memory::kRange.contains(GuestAddr{sys::word(info.si_ptr)});
}

}  // namespace skidless::guest
