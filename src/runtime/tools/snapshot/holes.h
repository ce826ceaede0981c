// Finding the pages of the guest's memory that need not be read.
#pragma once

#include <optional>
#include <vector>

#include "base/units.h"

namespace skidless::snapshot {

// For anonymous or shared memory, or a mapping of a file on a tmpfs. It may miss any.
std::vector<GuestRange> holes_in_memory(GuestRange range);

// The pages of a private mapping that the process has a copy of, if /proc/self/pagemap can tell.
std::optional<std::vector<GuestRange>> private_pages(int pagemap, GuestRange range);

// The parts of `range` that are not in `holes`, which are in order.
std::vector<GuestRange> without(GuestRange range, const std::vector<GuestRange>& holes);

}  // namespace skidless::snapshot
