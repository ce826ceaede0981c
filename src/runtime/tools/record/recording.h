#pragma once

#include "runtime/guest/memory/range_map.h"
#include "runtime/tools/record/aio.h"
#include "runtime/tools/record/deadlock_detector.h"
#include "runtime/tools/record/turns.h"
#include "runtime/tools/record/uring.h"

namespace skidless::record {

struct PendingPrint;

// All that the recorder keeps for one address space. Only the thread whose turn it is may touch it.
struct Recording {
  Recording(RunState& state, guest::Kernel& real_kernel) : run(state), kernel(real_kernel) {}

  RunState& run;
  guest::Kernel& kernel;
  Journal journal{run};
  Views views{run, journal};
  Turns turns{run, journal, views};
  DeadlockDetector deadlock_detector{run.session};
  // Those of this address space that a Clone record has announced.
  int unborn_threads = 0;
  Aio aio{*this};
  Urings urings{*this};
  // Those of threads that have given up their turn to print.
  std::vector<PendingPrint*> prints;
  // What a fork leaves out, and what it clears.
  guest::RangeMap<std::monostate> not_inherited;
  guest::RangeMap<std::monostate> wiped_on_fork;
};

}  // namespace skidless::record
