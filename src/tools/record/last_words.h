// As a thread ends, the kernel writes to the program's memory at a moment of its own. The recorder does
// the same first, during the thread's turn, and leaves the kernel nothing to do.
#pragma once

#include "tools/record/context.h"

namespace skidless::record {

// Marks the robust mutexes that the thread still holds.
void abandon_robust_mutexes(const Context& context);
// For the calling thread. It lets pthread_join return.
void clear_thread_id(const Context& context);

// Lets guest_memory.h fail softly where the runtime has blocked all signals.
class FaultsAllowed {
 public:
  explicit FaultsAllowed(bool needed);
  FaultsAllowed(const FaultsAllowed&) = delete;
  FaultsAllowed& operator=(const FaultsAllowed&) = delete;
  ~FaultsAllowed();

 private:
  abi::SigSet to_block_;
};

}  // namespace skidless::record
