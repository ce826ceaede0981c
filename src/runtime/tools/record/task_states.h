// A thread that waits for its turn sleeps, where natively it would run. A program that watches /proc/PID/stat
// to learn when another has blocked would go ahead too early.
#pragma once

#include "base/non_copyable.h"
#include "runtime/tools/record/context.h"
#include "runtime/tools/record/run_state.h"

namespace skidless::record {

// Tells the run, while it lives, that the thread is waiting for a turn.
class AwaitingTurn : NonCopyable {
 public:
  AwaitingTurn(RunState& run, const Context& context);
  ~AwaitingTurn();

 private:
  std::atomic<uint64_t>& entry_;
  uint64_t task_;
};

// For the text that a read of /proc/PID/stat has just returned.
void correct_task_state(RunState& run, const Context& reader, GuestRange text);

}  // namespace skidless::record
