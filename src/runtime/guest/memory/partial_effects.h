// What a mapping syscall has done, where its result does not say. The kernel works through a range one
// mapping at a time, and a failure undoes nothing.
#pragma once

#include <vector>

#include "runtime/guest/kernel.h"
#include "runtime/guest/memory/areas.h"

namespace skidless::guest {

// The pages at the start of `range` on which a syscall still succeeds, given that it has failed on all of it.
// `succeeds` repeats the syscall, which does no more than it has done already.
GuestRange longest_prefix(GuestRange range, const auto& succeeds) {
  uint64_t good = 0;
  for (uint64_t bad = range.size(); bad - good > kPageSize;) {
    const uint64_t size = align_down(good + (bad - good) / 2, kPageSize);
    (succeeds(GuestRange::sized(range.start, size)) ? good : bad) = size;
  }
  return GuestRange::sized(range.start, good);
}

// The parts of `range` that `areas` has and the kernel no longer does, in order.
std::vector<GuestRange> lost_pages(Areas& areas, GuestRange range);

struct MovedArea {
  GuestRange from;  // empty for a second mapping of shared memory
  GuestRange to;    // larger if it has grown
  Area area;
};

// For an mremap that has just returned, while `areas` is as before it. An end that was cut off is left out.
std::vector<MovedArea> moved_areas(Areas& areas, const Syscall& mremap);

}  // namespace skidless::guest
