// An event on the calling thread, in user mode only.
#pragma once

#include <linux/perf_event.h>

#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/mapping.h"
#include "frontend/doctor/finding.h"

namespace skidless::doctor {

struct EventCode {
  std::string_view name;
  uint32_t type = 0;
  uint64_t config = 0;
};

inline constexpr EventCode kInstructions{"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS};
inline constexpr EventCode kBranches{"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS};

// No event that gets enabled has a shorter one: a flood of interrupts can stall a machine.
inline constexpr uint64_t kShortestPeriod = 200'000;

// Disabled, and pinned so that it counts either all or nothing.
perf_event_attr attributes_for(const EventCode& code, uint64_t period = 0);

class PerfEvent {
 public:
  static Measured<PerfEvent> open(const perf_event_attr& attr, const PerfEvent* leader = nullptr);
  // With a ring buffer that holds a thousand samples.
  static Measured<PerfEvent> open_sampler(const EventCode& code, uint64_t period);

  void enable() const;
  void disable() const;
  // Fails if the event found no counter.
  Measured<uint64_t> read() const;
  // Enables the event for so many iterations of the workload, and reads it.
  Measured<uint64_t> count_workload(uint64_t iterations) const;
  // What the event had counted when each of its interrupts arrived.
  std::vector<uint64_t> sampled_counts() const;

 private:
  explicit PerfEvent(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
  Mapping ring_;
};

// The counts of so many runs of the workload, each with a new event and no other.
Measured<std::vector<uint64_t>> count_alone(const EventCode& code, uint64_t iterations, size_t runs);

}  // namespace skidless::doctor
