#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Runs the thread until it has retired `limit` instructions, a tool's deadline is near, or it needs the
// runtime. The tools then hear of the stop. Live runs, replays and diversions all run code through this.
engine::Stop run_to_stop(Thread& thread, InsnCount limit);

// For a live run: also does what the thread needs. It has ended once it has an exit status.
void advance(Thread& thread);

// A tracer that has attached during the thread's system call gets its stop there.
void finish_syscall(Thread& thread);

Result<Thread*> add_first_thread(Machine& machine, const Handoff& handoff);

// The driver has made the calling host thread catch signals for `thread`.
Result<> start_image(Thread& thread, Handoff handoff, const uint64_t* host_auxv);

}  // namespace skidless::guest
