// An eventfd takes the place of each timerfd, since it reads and polls in the same way. Any process that has
// a descriptor for it writes the expirations there when its turn comes, so the run's state lists those
// descriptors.
#pragma once

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Null if `fd` is not that of a timer.
Timer* timer_behind(const Caller& caller, int fd);
// False if the list is full, of which it tells the user.
bool add_timer_descriptor(const Caller& caller, int process, int fd, const Timer& timer);
// Also ends the timers that have no descriptor left.
void drop_timer_descriptors(RunState& run, int process, uint32_t first, uint32_t last);
void drop_timer_descriptors_closed_by_exec(RunState& run, int process);
void inherit_timer_descriptors(const Caller& parent, int child);

void flush_timer_descriptors(RunState& run, int process);

// For a descriptor that the list cannot follow.
long refuse_foreign_timer(const Caller& caller);

}  // namespace skidless::hermetic
