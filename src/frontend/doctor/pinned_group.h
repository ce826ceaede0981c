// Linux 4.11 and 4.12 leave a re-enabled sibling of a pinned leader off the PMU, until something else
// reschedules the group.
#pragma once

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

// Both members count instructions over the same loop.
struct GroupAdvance {
  uint64_t leader = 0;
  uint64_t sibling = 0;
};

struct PinnedGroupTrials {
  std::vector<GroupAdvance> untouched;
  std::vector<GroupAdvance> reenabled;
};

Measured<PinnedGroupTrials> measure_pinned_group();
Finding judge(const PinnedGroupTrials& trials);

}  // namespace skidless::doctor
