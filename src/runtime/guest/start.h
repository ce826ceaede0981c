// From the runtime's command line to a thread that stands at a program's first instruction.
#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {

Result<Thread*> add_first_thread(Machine& machine, const Handoff& handoff);

// The driver has made the calling host thread catch signals for `thread`.
Result<> start_image(Thread& thread, Handoff handoff, const uint64_t* host_auxv);

}  // namespace skidless::guest
