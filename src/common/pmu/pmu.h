// One thread's PMU: a pure state machine. It is told what the thread has retired, and says when it
// must be told again. It allocates nothing, so it can live in shared memory.
//
// The thread itself calls count, react, schedule and plan, in that order. Others may change counters
// meanwhile: a counter stops at once, and starts at the next schedule.
#pragma once

#include <optional>

#include "common/pmu/counter.h"
#include "common/pmu/options.h"
#include "common/pmu/plan.h"

namespace skidless::pmu {

// All but `cpu` only grow.
struct Reading {
  counts::Counts counts;
  uint64_t cpu_time = 0;  // nanoseconds
  int cpu = 0;
  uint64_t waits = 0;
};

class Listener {
 public:
  // The instruction that has just retired is the first event after the counter's overflow.
  virtual void write_pebs_record(Counter& counter) = 0;
  // For a precise counter, `samples` is the number of records that it has written.
  virtual void interrupt(Counter& counter, uint64_t samples) = 0;

 protected:
  ~Listener() = default;
};

class Pmu {
 public:
  // Groups that do not all fit take turns of so many instructions.
  static constexpr uint64_t kTurn = 1'000'000;

  explicit Pmu(const Options& options);

  // A new counter is disabled. `leader` is null for a new group.
  void add(Counter& counter, Counter* leader);
  // Its siblings become groups of their own.
  void remove(Counter& counter);
  void enable(Counter& counter);
  void disable(Counter& counter);
  // Starts a full new period.
  static void restart_period(Counter& counter, uint64_t period);
  // Keeps the events since the last overflow.
  static void change_period(Counter& counter, uint64_t period);

  void count(const Reading& now);
  // What count would make of the counter.
  Totals project(const Counter& counter, const Reading& now) const;
  // `hurry` brings an interrupt that is on its way, and empties the PEBS buffers: the thread has
  // entered the kernel, which takes longer than any skid.
  void react(Listener& listener, bool hurry);
  void schedule();
  Plan plan() const;

  const Reading& last_reading() const { return seen_; }
  bool empty() const { return first_ == nullptr; }

  // `visit` may enable and disable counters, but not add or remove any.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (Counter* leader = first_; leader != nullptr; leader = leader->next_leader) {
      for (Counter* member = leader; member != nullptr; member = member->next_member) visit(*member);
    }
  }

 private:
  struct Capacity;

  uint64_t retired() const { return seen_.counts[counts::Event::Instructions]; }
  void append_leader(Counter& leader);
  void unlink_leader(const Counter& leader);
  void overflow(Counter& counter, Listener& listener);
  void request_interrupt(Counter& counter);
  void rotate();
  // Returns false if the group wants to run and does not fit.
  bool place(Counter& leader, Capacity& capacity) const;

  Options options_;
  Counter* first_ = nullptr;
  Reading seen_;
  std::optional<uint64_t> interrupt_at_;
  std::optional<uint64_t> turn_ends_at_;
  bool pinned_need_placing_ = false;
};

}  // namespace skidless::pmu
