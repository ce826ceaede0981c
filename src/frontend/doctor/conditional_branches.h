// There is no generic event for conditional branches, and the raw code differs from CPU to CPU.
#pragma once

#include <optional>

#include "frontend/doctor/perf_event.h"

namespace skidless::doctor {

// The first of the known codes that counts the workload's conditional branches.
std::optional<EventCode> find_conditional_branches();

}  // namespace skidless::doctor
