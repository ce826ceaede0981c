// The descriptors and mappings that keep events alive.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Replaces whatever was there.
void hold_descriptor(LockedCaller& locked, int fd, Event& event);
void drop_descriptors(LockedCaller& locked, uint32_t first, uint32_t last);
FdTable* copy_of(const FdTable& table);
void leave(LockedCaller& locked, FdTable* table);
void unshare_descriptors(LockedCaller& locked);

void hold_mapping(LockedCaller& locked, GuestRange range, Event& event);
void drop_mappings(LockedCaller& locked, GuestRange unmapped);
void leave(LockedCaller& locked, MappingTable* table);
// For a ring that was made and then never mapped.
void drop_if_unmapped(Ring& ring);

}  // namespace skidless::serve
