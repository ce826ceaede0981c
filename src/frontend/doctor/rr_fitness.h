// rr finds a point in a run again by its count of conditional branches, and stops near it by an overflow.
#pragma once

#include <optional>

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

// Settings of the CPU that disturb that count.
struct RrHazards {
  bool speculates_on_locks = false;  // Zen's SpecLockMap
  bool counts_in_smm = false;        // Intel's freeze_on_smi is 0
};

RrHazards measure_rr_hazards();

struct RrFacts {
  std::optional<uint64_t> conditional_spread;  // between runs of a loop; empty without such an event
  Verdict freezing = Verdict::Unavailable;
  Verdict interrupts = Verdict::Unavailable;
  uint64_t skid = 0;  // in conditional branches; rare outliers aside
  RrHazards hazards;
};

Finding judge(const RrFacts& facts);

}  // namespace skidless::doctor
