// The two tables through which indirect branches and returns go. A cell is only a guess, since the code that
// it leads to compares the whole address.
#pragma once

#include "base/units.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::engine::jump_tables {

// Makes every cell lead to the lookup routine.
void reset();
void set(EntryKind kind, GuestAddr pc, HostAddr entry);
// Resets the cells that lead into this code. No thread may be present.
void forget(HostAddr code, uint64_t size);

}  // namespace skidless::engine::jump_tables
