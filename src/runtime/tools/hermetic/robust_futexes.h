// When a thread ends or execs, the kernel marks the robust mutexes that it holds. It would look for the
// thread's real id in them, and they have the one that the guest sees, so that falls to us.
#pragma once

#include <vector>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

struct AbandonedFutex {
  GuestAddr address;
  uint32_t word;  // as it was
};

// Keeps Task::holds_robust_futex up to date. The guest's memory must be readable.
void look_at_robust_list(Task& self);

// For the calling thread, or for all of its process. Returns what it has changed, which a failed exec puts
// back.
std::vector<AbandonedFutex> abandon_robust_futexes(const Caller& caller, bool whole_process);
// For a thread of any process, which the caller is about to kill.
void abandon_robust_futexes_of(const Caller& caller, Task& victim);

}  // namespace skidless::hermetic
