// The kernel writes a core dump as it would natively, to wherever core_pattern says. Before that, each thread
// loads the guest's registers, so that the dump has them and not the runtime's.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

inline constexpr auto kCoreSignals =
    kFaultSignals | abi::SigSet::of({SIGQUIT, SIGABRT, SIGSYS, SIGXCPU, SIGXFSZ});

// At an image's start, and when the guest may have changed RLIMIT_CORE.
void follow_core_limit(Thread& thread);

// Parks the other threads, also those that wait in the kernel.
void gather_threads_for_dump(Thread& thread);
// The process's counts are settled, and `info` has the default action. Returns only if the signal cannot be
// sent.
void dump_core(Thread& thread, const siginfo_t& info);
// For a thread that has been parked for a dump.
[[noreturn]] void wait_for_dump(Thread& thread);

}  // namespace skidless::guest
