#include "runtime/engine/cache/own_descriptors.h"

#include <linux/close_range.h>
#include <sched.h>

#include "base/host_thread.h"
#include "base/mapping.h"
#include "base/sys.h"
#include "common/abi/signal.h"

namespace skidless::engine {

// With CLONE_VFORK, the thread has the caller's signal stack. So a fault in guest_memory.h is taken for the
// caller's, which is the only signal that it may get.
void with_own_descriptors(const std::function<void()>& action) {
  constexpr abi::SigSet kAllButFaults = abi::SigSet::all().without(abi::kAccessFaults);
  constexpr uint64_t kFlags =
      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK | CLONE_UNTRACED;
  const auto stack = Mapping::anonymous(256 * kKiB);
  if (!stack) return;
  const auto entry = [](void* argument) {
    if (sys::call(SYS_close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARE) == 0)
      (*static_cast<const std::function<void()>*>(argument))();
    sys::call(SYS_exit, 0);
  };
  abi::SigSet mask;
  sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &kAllButFaults, &mask, sizeof mask);
  const sys::Args args{kFlags, sys::word(stack->data() + stack->size())};
  const long tid = skidless_clone(SYS_clone, args.data(), entry, const_cast<std::function<void()>*>(&action));
  // The call returns a moment before the thread has left /proc.
  while (tid > 0 && sys::call(SYS_tgkill, sys::call(SYS_getpid), tid, 0) == 0) sys::call(SYS_sched_yield);
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

}  // namespace skidless::engine
