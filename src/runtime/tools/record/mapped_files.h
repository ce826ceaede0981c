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

// The holes of at least `min_size` in a mapping of `fd` from `offset` on, by address. They are whole pages.
std::vector<GuestRange> holes_in_file(int fd, GuestRange range, uint64_t offset, uint64_t min_size);
// Only large ones, and none in a file of modest size.
std::vector<GuestRange> holes_worth_a_piece(int fd, const struct stat& status, GuestRange range,
                                            uint64_t offset);

// Whether the file is on a tmpfs. Reading one of its holes through a mapping would fill it.
bool is_in_memory(int fd);

}  // namespace skidless::record
