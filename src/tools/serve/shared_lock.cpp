#include "tools/serve/shared_lock.h"

#include <immintrin.h>

#include <ctime>

#include "base/sys.h"

namespace skidless::serve {
namespace {

constexpr int kSpins = 200;
constexpr timespec kNap{.tv_nsec = 50'000};
constexpr int kNapsBetweenLooks = 20;
// A holder in another pid namespace cannot be looked up, so it is given some seconds.
constexpr int kNapsForAStranger = 50'000;

}  // namespace

bool SharedLock::wait(TaskKey self, bool unless_stopped) {
  for (int naps = -kSpins;; naps++) {
    TaskKey holder = holder_.load(std::memory_order_relaxed);
    bool is_free = holder.tid == 0;
    if (!is_free && naps > 0 && naps % kNapsBetweenLooks == 0) {
      // An exec gives a thread the id of the leader, whom it has just killed.
      const sched::Liveness liveness = holder == self                       ? sched::Liveness::Gone
                                       : holder.pid_space == self.pid_space ? sched::liveness_of(holder.tid)
                                                                            : sched::Liveness::Alive;
      if (liveness == sched::Liveness::Stopped && unless_stopped) return false;
      is_free = liveness == sched::Liveness::Gone ||
                (holder.pid_space != self.pid_space && naps >= kNapsForAStranger);
    }
    if (is_free && holder_.compare_exchange_strong(holder, self, std::memory_order_acquire)) return true;
    if (naps < 0) {
      _mm_pause();
    } else {
      sys::call(SYS_nanosleep, &kNap, nullptr);
    }
  }
}

}  // namespace skidless::serve
