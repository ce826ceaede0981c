#pragma once

#include "common/trace/session.h"
#include "runtime/tools/replay/player.h"
#include "runtime/tools/snapshot/memory_map.h"

namespace skidless::replay {

// Whether the player's stream has come to the cut, or to the event that the cut follows.
bool has_reached(const trace::Cut& cut, const Player& player);

// By thread, since its last event. A snapshot makes an open call again, so those threads are left out.
std::map<uint32_t, uint64_t> instructions_ahead(const Player& player);
Result<> write_snapshot(int directory, trace::Epoch epoch, guest::Machine& machine, const Player& player,
                        const snapshot::MemoryMap& map);

// Writes the stream's snapshot and its remaining records to the new trace.
Result<> write_cut(const trace::Cut& cut, guest::Machine& machine, Player& player,
                   const snapshot::MemoryMap& map);

}  // namespace skidless::replay
