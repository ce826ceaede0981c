// A process outside the run can change shared memory between any two instructions. No recording can
// place such a change exactly, so the user is told.
#pragma once

#include <sys/stat.h>

#include "runtime/guest/thread.h"
#include "runtime/tools/record/run_state.h"

namespace skidless::record {

// Whether a process outside the run has a writable shared mapping of the file, as far as /proc shows.
bool has_outside_writer(const RunState& run, int fd, const struct stat& file);

// For the mapping at `address`.
void warn_of_outside_writer(guest::Thread& thread, GuestAddr address);

}  // namespace skidless::record
