#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Maps a copy of the host's vDSO, so that the guest's ld.so does the same work as natively. Its
// functions are replaced: the real ones loop while the kernel updates the clock, and no count would
// repeat. If the host has none, neither has the guest.
void map_vdso(Thread& thread);

}  // namespace skidless::guest
