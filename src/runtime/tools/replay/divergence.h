#pragma once

#include "common/trace/position.h"
#include "runtime/tools/replay/task_set.h"

namespace skidless::replay {

// The replay has not reached `expected`, the event at `position`. `stop` is why the thread stands where it
// does.
Error divergence(trace::Position position, const trace::Event& expected, const ReplayTask& task,
                 const engine::Stop& stop);

// The event was reached, but the program's memory holds other bytes than it printed.
Error divergence_in_output(trace::Position position, const trace::Print& expected, uint32_t actual_hash);

}  // namespace skidless::replay
