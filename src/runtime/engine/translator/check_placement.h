#pragma once

#include "runtime/engine/translator/fragment.h"

namespace skidless::engine {

// Each block that `checks_budget` needs a check. This moves those that would be costly to where they are
// cheap, within the bounds of check_limits.h, and finds every block's flag spot.
void place_checks(Fragment& fragment, EntryKind kind);

}  // namespace skidless::engine
