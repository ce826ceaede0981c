#pragma once

#include "common/trace/session.h"
#include "runtime/tools/replay/player.h"
#include "runtime/tools/snapshot/memory_map.h"

namespace skidless::replay {

// Whether the player's stream has come to the cut, or to the event that the cut follows.
bool has_reached(const trace::Cut& cut, const Player& player);

// Writes the stream's snapshot and its remaining records to the new trace.
Result<> write_cut(const trace::Cut& cut, guest::Machine& machine, Player& player,
                   const snapshot::MemoryMap& map);

}  // namespace skidless::replay
