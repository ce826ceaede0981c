#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Maps the program, its interpreter, a stack and a vDSO as the kernel would, and points the thread at
// the first instruction. `host_auxv` is the runtime's own.
Result<> load_image(Thread& thread, const Handoff& handoff, const uint64_t* host_auxv);

}  // namespace skidless::guest
