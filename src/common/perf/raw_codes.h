// What a raw event code means on each CPU model, by the vendors' event lists. 0xc4 is all branches on
// Intel and the taken ones on AMD; 0x1c4 is the conditional ones on Skylake, and on Ice Lake only those
// of them that are taken.
#pragma once

#include <cstdint>
#include <vector>

#include "common/counts/event.h"
#include "common/perf/cpu_model.h"
#include "common/pmu/counter.h"

namespace skidless::perf {

struct Counted {
  counts::Event event;
  pmu::Outcome outcome = pmu::Outcome::Any;
  bool never_happens = false;
  pmu::OtherEvents others;

  bool operator==(const Counted&) const = default;
};

struct RawCode {
  uint64_t config;  // the event number, and the unit mask above it
  Counted counted;
  uint64_t config1 = 0;  // unless it is 0, a part of the code
};

// The codes that we count. Of a hybrid CPU they are those of its P-cores. For a model that
// we do not know they are the few that its vendor keeps the same on all.
std::vector<RawCode> raw_codes(const CpuModel& cpu);

// Whether Linux gives the model topdown events, and separate PMUs for its kinds of core.
bool has_topdown_metrics(const CpuModel& cpu);
bool is_hybrid(const CpuModel& cpu);

}  // namespace skidless::perf
