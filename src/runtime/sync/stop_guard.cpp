#include "runtime/sync/stop_guard.h"

#include <ctime>

#include "runtime/guest/syscalls/arguments.h"

namespace skidless::sync {
namespace {

// The call returns before the interrupt has reached a target that runs on another CPU.
constexpr timespec kTimeToArrive{.tv_nsec = 200'000};

}  // namespace

StopGuard::StopGuard(RobustLock& lock, const Self& self, const guest::Syscall& call) {
  if (!guest::sends_stop_signal(call)) return;
  closed_ = &lock;
  lock.close(self);
}

StopGuard::~StopGuard() {
  if (closed_ == nullptr) return;
  sys::call(SYS_nanosleep, &kTimeToArrive, nullptr);
  closed_->reopen();
}

}  // namespace skidless::sync
