// The right to run, which passes from thread to thread over all processes of the run. Its holder can be
// killed or stopped from outside, so the others keep an eye on it.
#pragma once

#include "base/non_copyable.h"
#include "runtime/guest/thread.h"
#include "runtime/tools/hermetic/run_state.h"

namespace skidless::hermetic {

// Blocks every signal. A thread without the token must not catch one, or the moment would be the kernel's
// choice. The guest's memory must be left alone meanwhile, since a fault would be fatal.
class SignalsBlocked : NonCopyable {
 public:
  SignalsBlocked();
  ~SignalsBlocked();

 private:
  abi::SigSet before_;
};

inline bool holds_token(const RunState& run, const Task& self) {
  return run.runner.load(std::memory_order_relaxed) == run.index_of(self);
}

// `next` may be null: then whoever comes back first takes it.
void hand_token_to(RunState& run, Task* next);
void await_token(RunState& run, Task& self, const guest::Thread& thread);

// Asks for a turn if a signal waits for the thread. One from inside the run has brought a turn already.
void look_for_outside_signals(Task& self);

}  // namespace skidless::hermetic
