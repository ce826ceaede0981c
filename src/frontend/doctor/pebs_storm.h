// A counting event with precise_ip can interrupt without end, so Linux has come to refuse it. The probe
// asks only whether it is refused: these events are never enabled.
#pragma once

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

// The errnos of opening a precise event, or 0.
struct PreciseOpens {
  int sampling = 0;
  int counting = 0;
};

PreciseOpens measure_pebs_storm();
Finding judge(const PreciseOpens& opens);

}  // namespace skidless::doctor
