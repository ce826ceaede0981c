// The descriptors and mappings that keep events alive.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Replaces whatever was there.
void hold_descriptor(Visit& visit, int fd, Event& event);
void drop_descriptors(Visit& visit, uint32_t first, uint32_t last);
FdTable* copy_of(const FdTable& table);
void leave(Visit& visit, FdTable* table);

void hold_mapping(Visit& visit, GuestRange range, Event& event);
void drop_mappings(Visit& visit, GuestRange unmapped);
void leave(Visit& visit, MappingTable* table);
// For a ring that was made and then never mapped.
void drop_if_unmapped(Ring& ring);

}  // namespace skidless::serve
