#pragma once

#include "runtime/tools/inspect/points.h"
#include "runtime/tools/replay/player.h"

namespace skidless::inspect {

replay_rpc::Moment moment_of(const replay::Player& player, replay_rpc::LogicalTime time);

// Does what a replay_rpc::Run asks, and moves `time` along. The points are set already.
Result<replay_rpc::Ran> search(replay::Player& player, Points& points, replay_rpc::LogicalTime& time,
                               const replay_rpc::Run& run);

}  // namespace skidless::inspect
