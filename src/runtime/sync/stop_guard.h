#pragma once

#include "base/non_copyable.h"
#include "runtime/guest/kernel.h"
#include "runtime/sync/robust_lock.h"

namespace skidless::sync {

// Keeps all threads out of a brief lock while `call` sends a signal that stops a process. Otherwise its
// target could stop with the lock, and the only thread that would continue it wait for the lock for ever.
class StopGuard : NonCopyable {
 public:
  StopGuard(RobustLock& lock, const Self& self, const guest::Syscall& call);
  ~StopGuard();

 private:
  RobustLock* closed_ = nullptr;
};

}  // namespace skidless::sync
