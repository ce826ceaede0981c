// One thread of the whole run executes at a time. Which one is a function of the run's state alone: of those
// that can run, the one that has waited longest. A thread gives way when it waits or ends, when a timer is
// due, and when virtual time crosses a multiple of the quantum.
//
// Nothing blocks in the kernel. A call that would is tried without waiting, and tried again after any
// change. A try that fails leaves no trace, so it does not matter how many there were.
#pragma once

#include <functional>
#include <optional>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Turns the instructions that the thread has retired into time.
void account(const Caller& caller);
// Limits the rate of system calls, as a token bucket: after a burst, each takes time. The CPU clocks count
// instructions only.
void charge_syscall(const Caller& caller, long number);
// Decides when the scheduler must next look.
void plan(const Caller& caller);
// That time has come.
void end_slice(const Caller& caller);
// For a thread that polls. It costs some time too, so that what the thread hopes for comes sooner.
void yield(const Caller& caller);
// Returns when the thread's turn comes, which may be now.
void take_turn(const Caller& caller);
// For a thread that will not need the token for a while, or ever. The caller blocks all signals.
void give_turn_away(RunState& run);

// Linux offers a process's signal to its first thread, and Python counts on that. One from outside has gone
// to whichever thread was running, so that passes it on.
void pass_outside_signal_to_leader(const Caller& caller);

// What a signal's handler does to a call.
enum class OnSignal : uint8_t { Fails, MayRestart };

struct Blocked {
  Wait wait;
  OnSignal on_signal = OnSignal::Fails;
  long after_timeout = 0;
};
// Has no result if the call would block.
using Attempt = std::function<std::optional<long>()>;

// For a call that has been tried once. A futex's wake gives 0.
long wait_and_retry(const Caller& caller, const Blocked& blocked, const Attempt& attempt = {});
// The kernel serves those who wait for the object as part of the call that makes that possible. So they try
// again now, before anybody else can undo it.
void serve_waiters(const Caller& caller, IpcObject object);

// The last resort: the call really blocks, and the thread comes back when it happens to.
long perform_away(const Caller& caller, Syscall call);
// After a call that has blocked where the scheduler could not see. It tells the user.
void come_back_from(const Caller& caller, const Syscall& call);
void go_away(const Caller& caller);

}  // namespace skidless::hermetic
