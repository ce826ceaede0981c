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

// The first process of a container inherits every orphan, and must reap them. If this is that process, it
// does only that and passes signals on, and the call returns in a child.
void act_as_init_if_first();

}  // namespace skidless::launch
