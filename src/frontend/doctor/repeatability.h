// Whether the same loop gives the same count every time.
#pragma once

#include <span>

#include "frontend/doctor/perf_event.h"

namespace skidless::doctor {

struct RepeatedCounts {
  std::string_view event;
  std::vector<uint64_t> counts;  // not empty

  uint64_t spread() const;
};

Measured<RepeatedCounts> measure_repeatability(const EventCode& code);
Finding judge(std::span<const RepeatedCounts> events);

}  // namespace skidless::doctor
