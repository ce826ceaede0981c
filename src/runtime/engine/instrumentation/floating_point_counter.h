// Counts the floating-point events. It adds behind each instruction, so its counts need no correction, and a
// charge need not have room for twelve more tallies.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

Instrumentation& floating_point_counter();

}  // namespace skidless::engine
