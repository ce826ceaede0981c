// The system calls, by subject. Each function has no result for a call that is not its own.
#pragma once

#include <optional>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

using Answer = std::optional<long>;

// These cannot end another thread's wait, except by waking it themselves.
Answer clock_call(const Caller& caller, const Call& call);
Answer futex_call(const Caller& caller, const Call& call);
Answer host_call(const Caller& caller, const Call& call);
Answer processor_call(const Caller& caller, const Call& call);
Answer status_call(const Caller& caller, const Call& call);
Answer listing_call(const Caller& caller, const Call& call);

// These may.
Answer transfer_call(const Caller& caller, const Call& call);
Answer readiness_call(const Caller& caller, const Call& call);
Answer file_call(const Caller& caller, const Call& call);
Answer process_call(const Caller& caller, const Call& call);
Answer timer_call(const Caller& caller, const Call& call);
Answer ipc_call(const Caller& caller, const Call& call);
Answer ptrace_call(const Caller& caller, const Call& call);
Answer refused_call(const Caller& caller, const Call& call);

// The first that its affinity allows.
uint32_t current_cpu(const Caller& caller);

// Turns the ids among a call's arguments into the kernel's.
void reveal_ids(const World& world, Call& call);

rusage usage_of(Nanos cpu_time);

// Empty for a clock that does not exist.
std::optional<Clock> clock_of(const Caller& caller, clockid_t id);
// The kernel has no timers on some.
bool can_wait_on(clockid_t id);
// The virtual time at which a wall clock shows `time`.
Nanos when_clock_shows(const Caller& caller, Clock clock, Nanos time);
// The time, or an error. A null address means never.
Result<Nanos, long> read_timespec(uint64_t address);

}  // namespace skidless::hermetic
