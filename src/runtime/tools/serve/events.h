// The life of events and their counters.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// It has no reference yet. `leader` is null for a new group.
Event& add_event(LockedCaller& locked, uint64_t id, const perf_event_attr& attr, const pmu::CounterSpec& spec,
                 Task& target, Event* leader);
void release(LockedCaller& locked, Event& event);

// Gives `child` a copy of each group of `parent` that is inherited.
void inherit_counters(LockedCaller& locked, const Task& parent, Task& child, bool is_thread);
// Takes a counter off its thread. Its counts stay with the event. The caller has touched the task.
void end_counter(Counter& counter);

// The sum over the event's counters, now.
perf::Value value_of(const LockedCaller& locked, const Event& event);

}  // namespace skidless::serve
