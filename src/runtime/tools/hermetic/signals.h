// Signals travel through the kernel, which keeps them pending, since a thread without the token blocks
// them all. The thread that is to take one only has to be the next of its process to run.
#pragma once

#include "runtime/tools/hermetic/run_state.h"

namespace skidless::hermetic {

// The first thread of the process, as in Linux, unless that blocks the signal.
void choose_receiver(RunState& run, int process, int signal);
void make_receiver(Task& task, int signal);

// Sends the signals of the timers that are due. The caller blocks all signals.
void fire_timers(RunState& run);
bool is_any_timer_due(RunState& run);
// The time until the next timer, while `runner` runs, or while nobody does.
Nanos time_to_next_timer(RunState& run, const Task* runner);

// Turns what the kernel says of a signal into what the guest is to see.
void virtualize(RunState& run, const Task& receiver, siginfo_t& info);

}  // namespace skidless::hermetic
