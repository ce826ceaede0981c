// The life of the run's threads, as far as events care.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Makes the run's state too.
Task& add_first_task(guest::Thread& thread, uint32_t pid_space);
Task* find_task_after_exec(const guest::Thread& thread, const sync::Self& self);

Task& plan_child(LockedCaller& locked, const guest::CloneRequest& request);
// The parent is back from the clone.
void child_was_made(LockedCaller& locked, long result);
// The calling thread takes its place, as a new one or after an exec.
void begin_running(LockedCaller& locked);
void begin_image(LockedCaller& locked);

// Leaves the thread without a task.
void end_own_task(LockedCaller& locked, bool whole_process);

// Threads that were killed cannot say so themselves. Returns whether this one is gone.
bool remove_if_dead(LockedCaller& locked, Task& task);
void remove_dead_tasks(LockedCaller& locked);

}  // namespace skidless::serve
