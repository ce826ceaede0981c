// The time that an overflow takes from the program, with a small sample and no signal.
#pragma once

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

struct TimedRun {
  uint64_t nanoseconds = 0;
  uint64_t samples = 0;
};

// Runs of one loop. Neither list is empty.
struct TimedRuns {
  std::vector<TimedRun> counting;
  std::vector<TimedRun> sampling;
};

Measured<TimedRuns> measure_overflow_cost();
Finding judge(const TimedRuns& runs);

}  // namespace skidless::doctor
