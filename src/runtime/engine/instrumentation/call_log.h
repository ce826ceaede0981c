// Logs the stack pointer at each call, return and change of stack. That is enough
// to tell which stack slots hold live return addresses, and much cheaper than a log of all branches.
#pragma once

#include <vector>

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

// A log has one reader in each thread, so there are two.
Instrumentation& call_log();
Instrumentation& second_call_log();

// Hears only of the calls that had not returned when the thread stopped or changed stacks.
class CallObserver : public TraceReader {
 public:
  // The frames below `sp` are gone. This also comes last whenever the thread leaves the cache, with %rsp.
  virtual void unwound_to(GuestAddr sp) = 0;
  virtual void called(GuestAddr return_slot) = 0;
  // An instruction has loaded %rsp, as those of longjmp, swapcontext and some forms of alloca do.
  virtual void stack_loaded(GuestAddr from, GuestAddr to, uint32_t ebp) = 0;

  void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) final;
  // For a thread that is still writing the log. It stands before an instruction that may have logged already.
  void read_unfinished(std::span<const uint64_t> trace, const Registers& registers);

 protected:
  ~CallObserver() = default;

 private:
  // Calls, and what came before them: a load of %rsp, or else the start of the trace.
  struct Stretch {
    size_t first_call;
    uint64_t highest_sp;
    uint64_t loaded_from = 0;
    uint64_t loaded_to = 0;
    uint32_t ebp = 0;
  };

  void find_live_calls(std::span<uint64_t> trace, GuestAddr sp);

  // The newest first.
  std::vector<Stretch> stretches_;
  std::vector<uint64_t> live_calls_;
};

}  // namespace skidless::engine
