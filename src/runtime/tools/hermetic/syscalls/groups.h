// The system calls, by subject. Each function has no result for a call that is not its own.
#pragma once

#include <optional>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

using Answer = std::optional<long>;

// These cannot end another thread's wait, except by waking it themselves.
Answer clock_syscall(const Caller& caller, const Syscall& call);
Answer sys_futex(const Caller& caller, const Syscall& call);
Answer host_syscall(const Caller& caller, const Syscall& call);
Answer processor_syscall(const Caller& caller, const Syscall& call);
Answer status_syscall(const Caller& caller, const Syscall& call);
Answer listing_syscall(const Caller& caller, const Syscall& call);

// These may.
Answer transfer_syscall(const Caller& caller, const Syscall& call);
Answer readiness_syscall(const Caller& caller, const Syscall& call);
Answer file_syscall(const Caller& caller, const Syscall& call);
Answer process_syscall(const Caller& caller, const Syscall& call);
Answer timer_syscall(const Caller& caller, const Syscall& call);
Answer ipc_syscall(const Caller& caller, const Syscall& call);
Answer sys_ptrace(const Caller& caller, const Syscall& call);
Answer refused_syscall(const Caller& caller, const Syscall& call);

// The first that its affinity allows.
uint32_t current_cpu(const Caller& caller);

// Turns the ids among a call's arguments into the kernel's.
void reveal_ids(const RunState& run, Syscall& call);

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
