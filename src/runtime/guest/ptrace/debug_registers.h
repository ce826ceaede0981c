// A tracee's hardware breakpoints and watchpoints, made of the engine's debug checks.
#pragma once

#include "runtime/engine/instrumentation/debug_checks.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// For all threads of an address space. A change empties the code cache, and a debugger takes its watchpoints
// out for each step, so those that are gone stay until they have cost something.
struct DebugRegisterChecks {
  engine::DebugChecks checks;
  // The machine's lock guards these.
  std::vector<GuestRange> written;
  std::vector<GuestRange> read;
  uint32_t needless_stops = 0;
};

// The thread's debug registers have changed.
void watch_debug_registers(Thread& thread);

// Runs the instruction at which a debug check has stopped the thread. A hit is a fault.
engine::Stop step_past_debug_check(Thread& thread);

}  // namespace skidless::guest
