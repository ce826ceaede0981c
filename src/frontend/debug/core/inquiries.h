// Questions that take one replay of the timeline's current program. They leave the timeline anywhere, and
// stop once they have `limit` findings.
#pragma once

#include "frontend/debug/core/recording.h"
#include "frontend/debug/core/timeline.h"

namespace skidless::debug {

// A finding's bytes are those of the whole range, afterwards.
Result<Findings> find_writes(Timeline& timeline, GuestRange range, size_t limit, ReplayObserver& observer);
// The findings of these two have no positions yet.
Result<Findings> find_blocks(Timeline& timeline, int directory, GuestAddr address, size_t limit,
                             ReplayObserver& observer);
// They come in pairs, the earlier access first.
Result<Findings> find_races(Timeline& timeline, size_t limit, ReplayObserver& observer);
Result<> add_positions(Timeline& timeline, Findings& findings, ReplayObserver& observer);
// In all programs of the process.
Result<Findings> find_output(Timeline& timeline, const std::string& text, size_t limit,
                             ReplayObserver& observer);

// There the program's first libraries are loaded.
Result<Arrival> go_to_entry_point(Timeline& timeline, ReplayObserver& observer);

}  // namespace skidless::debug
