// As a thread ends, the kernel writes to the program's memory at a moment of its own. The recorder does
// the same first, during the thread's turn, and leaves the kernel nothing to do.
#pragma once

#include "tools/record/context.h"

namespace skidless::record {

// Marks the robust mutexes that the thread still holds.
void abandon_robust_mutexes(const Context& context);
// For the calling thread. It lets pthread_join return.
void clear_thread_id(const Context& context);

}  // namespace skidless::record
