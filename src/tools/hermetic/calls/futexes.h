#pragma once

#include "tools/hermetic/world.h"

namespace skidless::hermetic {

// Marks the robust mutexes that an ending thread holds. The kernel would look for its real id in them.
void abandon_robust_futexes(const Task& task);

}  // namespace skidless::hermetic
