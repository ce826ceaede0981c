#include "runtime/sync/robust_lock.h"

#include <linux/futex.h>

#include <ctime>

#include "base/sys.h"

namespace skidless::sync {
namespace {

constexpr timespec kNap{.tv_nsec = 20'000'000};
constexpr timespec kBriefNap{.tv_nsec = 2'000'000};
constexpr int kSpins = 200;
constexpr timespec kClosedNap{.tv_nsec = 200'000};
constexpr int kNapsWhileClosed = 100;
// The processes of a stopped job do not all continue at once.
constexpr int kNapsForTheStopped = 10;

}  // namespace

bool RobustLock::unlock(const TaskKey& self) {
  uint64_t word = word_.load(std::memory_order_relaxed);
  do {
    if ((word & ~kWanted) != word_of(self)) return false;
  } while (!word_.compare_exchange_weak(word, 0));
  return (word & kWanted) != 0 && sys::call(SYS_futex, &word_, FUTEX_WAKE, 1) > 0;
}

void RobustLock::close(const Self& self) {
  is_closed_ = true;
  if (word_ != 0 && wait(self, {.if_stopped = IfStopped::GiveUp, .is_brief = true}) != Outcome::GaveUp)
    unlock(self);
}

void RobustLock::await_reopening() {
  for (int naps = 0; is_closed_; naps++) {
    if (naps == kNapsWhileClosed) return reopen();
    sys::call(SYS_nanosleep, &kClosedNap, nullptr);
  }
}

// It was closed while we waited.
RobustLock::Outcome RobustLock::step_back(const Self& self, const Wait& how) {
  Outcome outcome = Outcome::Taken;
  while (outcome != Outcome::GaveUp && is_closed_) {
    unlock(self);
    await_reopening();
    outcome = wait(self, how);
  }
  return outcome;
}

bool RobustLock::spin(const TaskKey& self) {
  for (int spins = 0; spins < kSpins; spins++) {
    __builtin_ia32_pause();
    if (uint64_t free = 0; !is_held() && word_.compare_exchange_strong(free, word_of(self))) return true;
  }
  return false;
}

// There is no outcome if the wait goes on.
std::optional<RobustLock::Outcome> RobustLock::look_at_holder(const Self& self, const Wait& how,
                                                              uint64_t word, int naps) {
  if (word_ != word) return std::nullopt;
  const TaskKey holder{static_cast<uint32_t>(word >> 32), static_cast<int>(word & (kWanted - 1))};
  // Our id was a thread's that has ended.
  const Liveness liveness = holder == self ? Liveness::Gone : liveness_of(self, holder);
  if (liveness == Liveness::Alive) return std::nullopt;
  if (liveness == Liveness::Stopped) {
    if (how.if_stopped == IfStopped::GiveUp && word_ == word) return Outcome::GaveUp;
    if (how.if_stopped != IfStopped::TakeOver || naps < kNapsForTheStopped) return std::nullopt;
  }
  if (!word_.compare_exchange_strong(word, word_of(self) | kWanted)) return std::nullopt;
  return liveness == Liveness::Gone ? Outcome::TakenFromTheDead : Outcome::TakenFromTheStopped;
}

RobustLock::Outcome RobustLock::wait(const Self& self, const Wait& how) {
  if (how.is_brief && spin(self)) return Outcome::Taken;
  // Others may be waiting too.
  const uint64_t mine = word_of(self) | kWanted;
  const timespec* nap = !how.watches_holder ? nullptr : how.is_brief ? &kBriefNap : &kNap;
  if (how.defers) sys::call(SYS_futex, &word_, FUTEX_WAIT, 0, &kNap);
  for (int naps = 0;;) {
    uint64_t word = 0;
    if (word_.compare_exchange_strong(word, mine)) break;
    if ((word & kWanted) == 0 && !word_.compare_exchange_strong(word, word | kWanted)) continue;
    word |= kWanted;
    // Only now, so that a wake-up that was meant for us is owed to the next waiter.
    if (how.give_up != nullptr && *how.give_up != 0) return Outcome::GaveUp;
    if (how.is_urgent) urgent_ = true;
    const long result = sys::call(SYS_futex, &word_, FUTEX_WAIT, static_cast<uint32_t>(word), nap);
    if (result == -ETIMEDOUT) naps++;
    // A frequent signal must not keep us from ever looking.
    const bool looks = how.watches_holder && (result == -ETIMEDOUT || result == -EINTR);
    if (const auto outcome = looks ? look_at_holder(self, how, word, naps) : std::nullopt) return *outcome;
  }
  if (how.is_urgent) urgent_ = false;
  return Outcome::Taken;
}

}  // namespace skidless::sync
