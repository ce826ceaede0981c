#pragma once

#include <cstdint>

#include "common/counts/event.h"

namespace skidless::pmu {

// Which of the conditional branches count.
enum class Outcome : uint8_t { Any, Taken, NotTaken };

// For a counter of several events. Each that is subtracted is a part of one that is added.
struct OtherEvents {
  counts::EventSet added;
  counts::EventSet subtracted;

  bool operator==(const OtherEvents&) const = default;
};

struct CounterSpec {
  enum class Source : uint8_t {
    Hardware,  // `event`, on one of the PMU's counters
    CpuTime,
    Waits,    // the thread's system calls that block
    Nothing,  // it only takes part in a group, or in side-band records
  };

  Source source = Source::Hardware;
  counts::Event event = counts::Event::Instructions;
  uint64_t period = 0;  // 0 only counts
  int cpu = -1;
  bool precise = false;
  bool pinned = false;
  bool exclusive = false;
  bool no_freeze = false;
  Outcome outcome = Outcome::Any;
  OtherEvents others;

  // Those that the thread must count for it.
  counts::EventSet events() const {
    counts::EventSet events{others.added.bits | others.subtracted.bits};
    events.add(event);
    if (outcome == Outcome::Any) return events;
    events.add(counts::Event::Branches);
    events.add(counts::Event::TakenBranches);
    return events;
  }
};

struct Totals {
  uint64_t count = 0;
  uint64_t time_enabled = 0;
  uint64_t time_running = 0;

  Totals& operator+=(const Totals& other) {
    count += other.count;
    time_enabled += other.time_enabled;
    time_running += other.time_running;
    return *this;
  }
  bool operator==(const Totals&) const = default;
};

// One event on one thread. The caller owns it and keeps it in place, and only the Pmu changes it.
struct Counter {
  CounterSpec spec;
  Totals totals;
  bool enabled = false;
  bool failed = false;  // a pinned leader that found no counters
  bool timed = false;   // it and its leader are enabled
  bool active = false;

  int64_t left = 0;  // events until the overflow
  uint64_t overflows = 0;
  uint32_t pebs_records = 0;
  bool interrupting = false;

  Counter* leader = nullptr;  // a leader is its own
  Counter* next_member = nullptr;
  Counter* next_leader = nullptr;
};

}  // namespace skidless::pmu
