#pragma once

#include "runtime/tools/inspect/points.h"
#include "runtime/tools/replay/player.h"

namespace skidless::inspect {

tether::Moment moment_of(const replay::Player& player, tether::Tick tick);

// Does what a tether::Run asks, and moves `tick` along. The points are set already.
Result<tether::Ran> search(replay::Player& player, Points& points, tether::Tick& tick,
                           const tether::Run& run);

}  // namespace skidless::inspect
