// Keeps the front end's descriptors from showing to the program or to those it talks to.
#pragma once

#include <cstdint>
#include <utility>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::launch {

// Fills whichever of 0, 1 and 2 the caller closed, so that nothing of ours gets that number. The
// fillers cannot be read or written, and exec closes them.
void reserve_standard_descriptors();

// Closes our copies of the pipes and sockets that the program has inherited, except stderr. Otherwise
// the other end would not notice when the program closes one.
void close_inherited_pipes();

// Raises the limit on open files to `enough`, or as near as is allowed. Children inherit it.
void allow_more_descriptors(uint64_t enough = UINT64_MAX);

// Two connected ends that keep messages apart. Exec closes them.
Result<std::pair<Fd, Fd>> open_channel();

}  // namespace skidless::launch
