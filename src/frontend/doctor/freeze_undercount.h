// If all counters freeze from an overflow until its interrupt, any sampler makes every other event lose
// what retires in the skid.
#pragma once

#include "frontend/doctor/perf_event.h"

namespace skidless::doctor {

struct SampledRun {
  uint64_t count = 0;
  uint64_t overflows = 0;  // of the sampler beside it
};

// Counts of one loop. None of the lists is empty.
struct FreezeTrials {
  std::string_view event;
  std::vector<uint64_t> alone;
  std::vector<SampledRun> few_overflows;
  std::vector<SampledRun> many_overflows;
};

Measured<FreezeTrials> measure_freeze_undercount(const EventCode& code);
Finding judge(const FreezeTrials& trials);

}  // namespace skidless::doctor
