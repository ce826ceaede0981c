// A process can write to another's read-only code, by ptrace or through /proc/PID/mem. It tells the other's
// runtime first, which from then on compares all code with its translation before it runs it.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// `pid` runs the runtime. If it may be running, this waits a while for it to notice.
void announce_writes_to(int pid, bool may_be_running);

// For a thread that has been interrupted.
void heed_announced_writes(Thread& thread);

}  // namespace skidless::guest
