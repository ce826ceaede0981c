#include "sched/turn_lock.h"

#include <linux/futex.h>

#include <ctime>

#include "base/sys.h"

namespace skidless::sched {
namespace {

constexpr timespec kNap{.tv_nsec = 20'000'000};
// A holder in another pid namespace cannot be looked up, so it is given some seconds.
constexpr int kNapsForAStranger = 250;
// The processes of a stopped job do not all continue at once.
constexpr int kNapsForTheStopped = 10;

}  // namespace

bool TurnLock::unlock(TaskKey self) {
  uint32_t word = word_.load(std::memory_order_relaxed);
  do {
    if ((word & ~kWanted) != static_cast<uint32_t>(self.tid)) return false;
  } while (!word_.compare_exchange_weak(word, 0));
  return (word & kWanted) != 0 && sys::call(SYS_futex, &word_, FUTEX_WAKE, 1) > 0;
}

Liveness TurnLock::liveness_of_holder(TaskKey self, uint32_t word, int naps) const {
  const auto holder = static_cast<int>(word & ~kWanted);
  if (pid_space_ != self.pid_space) return naps >= kNapsForAStranger ? Liveness::Gone : Liveness::Alive;
  // An exec gives a thread the id of the leader, whom it has just killed.
  const Liveness liveness = holder == self.tid ? Liveness::Gone : liveness_of(holder);
  return liveness == Liveness::Stopped && naps < kNapsForTheStopped ? Liveness::Alive : liveness;
}

std::optional<TurnLock::Outcome> TurnLock::take_over(TaskKey self, uint32_t word, int naps) {
  const Liveness liveness = liveness_of_holder(self, word, naps);
  if (liveness == Liveness::Alive ||
      !word_.compare_exchange_strong(word, static_cast<uint32_t>(self.tid) | kWanted))
    return std::nullopt;
  return liveness == Liveness::Gone ? Outcome::TakenFromTheDead : Outcome::TakenFromTheStopped;
}

TurnLock::Outcome TurnLock::wait(TaskKey self, const Wait& how) {
  // Others may be waiting too.
  const uint32_t mine = static_cast<uint32_t>(self.tid) | kWanted;
  const timespec* nap = how.watches_holder ? &kNap : nullptr;
  if (how.defers) sys::call(SYS_futex, &word_, FUTEX_WAIT, 0, &kNap);
  for (int naps = 0;;) {
    uint32_t word = 0;
    if (word_.compare_exchange_strong(word, mine)) break;
    if ((word & kWanted) == 0 && !word_.compare_exchange_strong(word, word | kWanted)) continue;
    // Only now, so that a wake-up that was meant for us is owed to the next waiter.
    if (how.give_up != nullptr && *how.give_up != 0) return Outcome::GaveUp;
    if (how.is_urgent) urgent_ = true;
    const long result = sys::call(SYS_futex, &word_, FUTEX_WAIT, word | kWanted, nap);
    if (result == -ETIMEDOUT) naps++;
    // A frequent signal must not keep us from ever looking.
    const bool looks = how.watches_holder && (result == -ETIMEDOUT || result == -EINTR);
    if (const auto outcome = looks ? take_over(self, word | kWanted, naps) : std::nullopt) return *outcome;
  }
  if (how.is_urgent) urgent_ = false;
  return Outcome::Taken;
}

}  // namespace skidless::sched
