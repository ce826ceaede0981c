#pragma once

#include <cstdint>
#include <functional>

#include "common/counts/event.h"

namespace skidless::pmu {

// The counts at which a PMU must next be told how far its thread has come.
class Plan {
 public:
  // `precise` wants to see the instruction that takes the count there, before it runs.
  void stop_at(counts::Event event, uint64_t count, bool precise = false);

  // Otherwise a reading of instructions is enough for next_step.
  bool watches_other_events() const;

  struct Step {
    uint64_t instructions;  // that cannot pass any stop; 0 if one has been reached
    bool may_write_pebs_record = false;
  };
  // Offers to stop the thread short of an event's count, which is so far away, however long the step.
  using Brake = std::function<bool(counts::Event, uint64_t count, uint64_t distance)>;
  // Without a brake, the steps to another event than instructions are many and short.
  Step next_step(const counts::Counts& now, const Brake& brake = {}) const;

 private:
  counts::EventSet watched_;
  counts::EventSet precise_;
  counts::Counts stops_;
};

}  // namespace skidless::pmu
