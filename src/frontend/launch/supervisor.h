#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "frontend/launch/watchdog.h"

namespace skidless::launch {

struct WaitResult {
  int status = 0;
  rusage usage{};
};

// Stands in for the child `program` until it ends: passes signals on to it, and stops when it stops.
// All signals must be blocked.
WaitResult supervise(pid_t program, Watchdog& watchdog);

}  // namespace skidless::launch
