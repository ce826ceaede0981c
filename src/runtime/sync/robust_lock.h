#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/non_copyable.h"
#include "runtime/sync/host_task.h"

namespace skidless::sync {

// The lock for memory that a run's processes share. It names its holder, and a waiter takes it over
// from one that has been killed, in any pid namespace. It can be held for long, and passed on. Without
// contention, it makes no system call. All zeros is a free lock.
class RobustLock {
 public:
  enum class Outcome : uint8_t { Taken, TakenFromTheDead, TakenFromTheStopped, GaveUp };
  // A stopped holder goes on later, unaware. So only a lock that orders things, and guards no data, may
  // be taken from it.
  enum class IfStopped : uint8_t { TakeOver, Wait, GiveUp };
  struct Wait {
    // Asks the holder to make way soon.
    bool is_urgent = false;
    // Lets the thread go first whom `unlock` has just woken.
    bool defers = false;
    // Otherwise the holder can be neither killed nor stopped without the caller.
    bool watches_holder = true;
    // Ends the wait once it is nonzero.
    const std::atomic<uint32_t>* give_up = nullptr;
    IfStopped if_stopped = IfStopped::TakeOver;
    // The lock is never held for long: spins first, and soon looks at the holder.
    bool is_brief = false;
  };
  static const Wait kBriefly;

  Outcome lock(const Self& self, const Wait& how) {
    uint64_t free = 0;
    if (is_closed_.load(std::memory_order_relaxed)) await_reopening();
    const Outcome outcome =
        !how.defers && word_.compare_exchange_strong(free, word_of(self)) ? Outcome::Taken : wait(self, how);
    return outcome != Outcome::GaveUp && is_closed_ ? step_back(self, how) : outcome;
  }
  // Returns whether it has woken a waiter. Does nothing if the lock was taken from `self`.
  bool unlock(const TaskKey& self);

  // Waits until nobody holds it, and keeps all out until `reopen`. The caller may be killed or stopped before
  // that, so they wait for only so long. For a lock whose holders all use kBriefly, or give up.
  void close(const Self& self);
  void reopen() { is_closed_ = false; }

  bool is_held() const { return word_.load(std::memory_order_relaxed) != 0; }
  bool is_wanted() const { return (word_.load(std::memory_order_relaxed) & kWanted) != 0; }
  bool is_wanted_urgently() const { return is_wanted() && urgent_.load(std::memory_order_relaxed); }

 private:
  static constexpr uint64_t kWanted = 1U << 31;

  static uint64_t word_of(const TaskKey& key) {
    return uint64_t{key.serial} << 32 | static_cast<uint32_t>(key.tid);
  }
  void await_reopening();
  Outcome step_back(const Self& self, const Wait& how);
  bool spin(const TaskKey& self);
  Outcome wait(const Self& self, const Wait& how);
  std::optional<Outcome> look_at_holder(const Self& self, const Wait& how, uint64_t word, int naps);

  // The holder's key, and kWanted. Its lower half is the futex.
  std::atomic<uint64_t> word_ = 0;
  std::atomic<bool> urgent_ = false;
  std::atomic<bool> is_closed_ = false;
};

inline constexpr RobustLock::Wait RobustLock::kBriefly{.if_stopped = IfStopped::Wait, .is_brief = true};

// Holds a RobustLock for a short while.
class RobustLockGuard : NonCopyable {
 public:
  RobustLockGuard(RobustLock& lock, const Self& self) : lock_(lock), self_(self) {
    lock.lock(self, RobustLock::kBriefly);
  }
  ~RobustLockGuard() { lock_.unlock(self_); }

 private:
  RobustLock& lock_;
  Self self_;
};

}  // namespace skidless::sync
