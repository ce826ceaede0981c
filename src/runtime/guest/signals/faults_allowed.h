#pragma once

#include <csignal>

#include "base/non_copyable.h"
#include "base/sys.h"
#include "common/abi/signal.h"

namespace skidless::guest {

// Lets guest_memory.h fail softly where the runtime has blocked all signals: in a clone, and at a thread's
// end. The kernel kills a process whose fault is blocked.
class FaultsAllowed : NonCopyable {
 public:
  explicit FaultsAllowed(bool needed) {
    if (!needed) return;
    sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &abi::kAccessFaults, &to_block_, sizeof to_block_);
    to_block_.bits &= abi::kAccessFaults.bits;
  }
  ~FaultsAllowed() {
    if (to_block_.bits != 0) sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &to_block_, nullptr, sizeof to_block_);
  }

 private:
  abi::SigSet to_block_;
};

}  // namespace skidless::guest
