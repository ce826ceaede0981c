// A sparse file can be far larger than any trace, so its holes are neither stored nor read.
#pragma once

#include <sys/stat.h>

#include <vector>

#include "base/units.h"

namespace skidless::record {

// The large holes in a mapping of `fd` from `offset` on, by address. A file of modest size has none.
std::vector<GuestRange> holes_in_mapping(int fd, const struct stat& status, GuestRange range,
                                         uint64_t offset);

// The parts of `range` that are not in `holes`, which are in order.
std::vector<GuestRange> without(GuestRange range, const std::vector<GuestRange>& holes);

}  // namespace skidless::record
