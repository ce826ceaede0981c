// Whether there is a PMU to examine.
#pragma once

#include <optional>

#include "frontend/doctor/finding.h"

namespace skidless::doctor {

enum class Access : uint8_t {
  Present,
  Absent,
  Forbidden,
  Unusable,  // it is there, and does not count
};

struct AccessTrial {
  std::optional<Obstacle> obstacle;
  uint64_t retired = 0;
  uint64_t counted = 0;
  std::optional<int> paranoid;  // the sysctl
};

// Binds the thread to a CPU on which instructions count. A hybrid CPU counts generic events on one kind
// of core only, and a migration would reschedule the events and so hide the pinned-group regression.
AccessTrial settle_on_counting_cpu();

Access access_of(const AccessTrial& trial);
Finding judge(const AccessTrial& trial);

}  // namespace skidless::doctor
