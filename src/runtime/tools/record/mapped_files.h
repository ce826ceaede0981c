// What the recorder must find out about a file that the guest maps.
#pragma once

#include <sys/stat.h>

#include <vector>

#include "base/units.h"
#include "runtime/guest/thread.h"
#include "runtime/tools/record/run_state.h"

namespace skidless::record {

// Whether a process outside the run has a writable shared mapping of the file, as far as /proc shows.
bool has_outside_writer(const RunState& run, int fd, const struct stat& file);

// For the mapping at `address`.
void warn_of_outside_writer(guest::Thread& thread, GuestAddr address);

// The large holes in a mapping of `fd` from `offset` on, by address. A file of modest size has none.
std::vector<GuestRange> holes_in_mapping(int fd, const struct stat& status, GuestRange range,
                                         uint64_t offset);

// The parts of `range` that are not in `holes`, which are in order.
std::vector<GuestRange> without(GuestRange range, const std::vector<GuestRange>& holes);

}  // namespace skidless::record
