// Runs a thread off the timeline, as a function that the debugger calls does. Nothing that it does
// reaches beyond the process.
#pragma once

#include "runtime/guest/thread.h"
#include "runtime/tools/inspect/points.h"

namespace skidless::inspect {

// The points are set already.
replay_rpc::Ran run_diversion(guest::Thread& thread, const Points& points, bool steps);

}  // namespace skidless::inspect
