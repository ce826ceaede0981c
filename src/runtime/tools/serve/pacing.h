#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Does what the thread's PMU has come to, and says how far the thread may run next.
InsnCount next_deadline(const Caller& caller);

}  // namespace skidless::serve
