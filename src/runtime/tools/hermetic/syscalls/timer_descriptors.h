// An eventfd takes the place of each timerfd, since it reads and polls in the same way. Any thread that has
// a descriptor for it writes the expirations there when its turn comes. The run's state lists those
// descriptors, since they outlast an exec, and others must drop those of a killed process.
#pragma once

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Null if `fd` is not that of a timer.
Timer* timer_behind(const Caller& caller, int fd);
// False if the list is full, of which it tells the user.
bool add_timer_descriptor(const Caller& caller, int fd, const Timer& timer);
// Also ends the timers that have no descriptor left.
void drop_timer_descriptors(RunState& run, const Task& task, uint32_t first, uint32_t last);
void drop_timer_descriptors_closed_by_exec(RunState& run, const guest::Thread& thread, Task& task);

bool shares_fd_table(RunState& run, const Task& task);
// Gives `task` a table of its own, with the same entries.
void unshare_timer_descriptors(RunState& run, const guest::Thread& caller, Task& task);

void flush_timer_descriptors(RunState& run, const Task& task);

// For a descriptor that the list cannot follow.
long refuse_foreign_timer(const Caller& caller);

}  // namespace skidless::hermetic
