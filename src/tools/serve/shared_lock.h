#pragma once

#include <atomic>

#include "sched/host_task.h"

namespace skidless::serve {

using sched::TaskKey;

// A lock between processes, any of which may be killed or stopped while it holds it. It names its
// holder, and a waiter takes it over from one that is gone.
class SharedLock {
 public:
  void lock(TaskKey self) { acquire(self, false); }
  // Returns false, without the lock, if its holder is stopped. Then nothing is changing.
  bool lock_unless_stopped(TaskKey self) { return acquire(self, true); }
  void unlock() { holder_.store({}, std::memory_order_release); }

 private:
  bool acquire(TaskKey self, bool unless_stopped) {
    TaskKey nobody;
    return holder_.compare_exchange_strong(nobody, self, std::memory_order_acquire) ||
           wait(self, unless_stopped);
  }
  bool wait(TaskKey self, bool unless_stopped);

  std::atomic<TaskKey> holder_{};
};

}  // namespace skidless::serve
