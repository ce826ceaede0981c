// The kernel ends or stops a thread in its own time: it closes pipes, clears the id that a join waits on, and
// tells the parent. So that all this falls at one point of the schedule, nothing runs until it is done.
#pragma once

#include "runtime/tools/hermetic/run_state.h"

namespace skidless::hermetic {

void free_task(RunState& run, Task& task);
void mark_process_dying(RunState& run, int process);
// Marks the threads that have died unannounced.
void notice_deaths(RunState& run, bool only_those_away);
// Waits for the dying threads, and removes them.
void reap_dying_tasks(RunState& run);

// Waits until the threads of a process that has been told to stop have, and takes them off the schedule.
void note_stop(RunState& run, int process);
// The same for one thread, which a tracer has told.
void note_thread_stop(Task& task);

void release_vfork_parent(RunState& run, Task& child);

}  // namespace skidless::hermetic
