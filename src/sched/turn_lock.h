#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "sched/host_task.h"

namespace skidless::sched {

// A lock that is held for long, and that its holder can pass on. It works between processes, any of
// which may be killed or stopped while it holds it. All zeros is a free lock.
class TurnLock {
 public:
  enum class Outcome : uint8_t { Taken, TakenFromTheDead, TakenFromTheStopped, GaveUp };
  struct Wait {
    // Asks the holder to make way soon.
    bool is_urgent = false;
    // Lets the thread go first whom `unlock` has just woken.
    bool defers = false;
    // Otherwise the holder can be neither killed nor stopped without the caller.
    bool watches_holder = true;
    // Ends the wait once it is nonzero.
    const std::atomic<uint32_t>* give_up = nullptr;
  };

  Outcome lock(TaskKey self, const Wait& how) {
    uint32_t free = 0;
    const bool taken = !how.defers && word_.compare_exchange_strong(free, static_cast<uint32_t>(self.tid));
    const Outcome outcome = taken ? Outcome::Taken : wait(self, how);
    if (outcome != Outcome::GaveUp) pid_space_.store(self.pid_space, std::memory_order_relaxed);
    return outcome;
  }
  // Returns whether it has woken a waiter. Does nothing if the lock was taken from `self`.
  bool unlock(TaskKey self);

  bool is_held() const { return word_.load(std::memory_order_relaxed) != 0; }
  bool is_wanted() const { return (word_.load(std::memory_order_relaxed) & kWanted) != 0; }
  bool is_wanted_urgently() const { return is_wanted() && urgent_.load(std::memory_order_relaxed); }

 private:
  static constexpr uint32_t kWanted = 1U << 31;

  Outcome wait(TaskKey self, const Wait& how);
  std::optional<Outcome> take_over(TaskKey self, uint32_t word, int naps);
  Liveness liveness_of_holder(TaskKey self, uint32_t word, int naps) const;

  std::atomic<uint32_t> word_ = 0;  // the holder's id, and kWanted
  std::atomic<uint32_t> pid_space_ = 0;
  std::atomic<bool> urgent_ = false;
};

// Holds a TurnLock for a short while.
class BriefTurn {
 public:
  BriefTurn(TurnLock& lock, TaskKey self) : lock_(lock), self_(self) { lock.lock(self, {}); }
  BriefTurn(const BriefTurn&) = delete;
  BriefTurn& operator=(const BriefTurn&) = delete;
  ~BriefTurn() { lock_.unlock(self_); }

 private:
  TurnLock& lock_;
  TaskKey self_;
};

}  // namespace skidless::sched
