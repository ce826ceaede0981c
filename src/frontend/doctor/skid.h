// How many instructions retire between an overflow and its interrupt.
#pragma once

#include <optional>

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

// A run of the loop in which the counter overflows once.
struct SkidTrial {
  uint64_t period = 0;
  std::optional<uint64_t> at_interrupt;  // the count in the sample, if there was one
  uint64_t at_end = 0;
};

struct SkidTrials {
  uint64_t loop = 0;  // the count of a run without an overflow
  std::vector<SkidTrial> trials;

  // One for each interrupt.
  std::vector<uint64_t> skids() const;
  // Whether most interrupts came before the loop was over.
  bool loop_was_long_enough() const;
};

Measured<SkidTrials> measure_skid();
Finding judge(const SkidTrials& trials);

}  // namespace skidless::doctor
