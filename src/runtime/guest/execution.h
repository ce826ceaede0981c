#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Runs the thread until it has retired `limit` instructions, a tool's deadline is near, or it needs the
// runtime. The tools then hear of the stop. Live runs, replays and diversions all run code through this.
engine::Stop run_to_stop(Thread& thread, InsnCount limit);

// For a live run: also does what the thread needs. It has ended once it has an exit status.
void advance(Thread& thread);

}  // namespace skidless::guest
