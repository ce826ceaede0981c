// A tracer's side of ptrace. The kernel really traces, so it checks permissions, and knows parents, groups
// and deaths. But the guest hears only of the stops that its tracee's runtime makes, and sees only guest
// state.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

long serve_ptrace(Thread& thread, const Syscall& call);
// wait4 and waitid.
long sys_wait(Thread& thread, const Syscall& call);

// Lets a tracee that the kernel has stopped inside the runtime go on to a stop of the guest's.
void settle_tracee(Thread& thread, int tid);
// The same for one that has just been seized, until it has had the notice of that.
void settle_seized(Thread& thread, int tid);

// For the signal handler. Returns whether it was a Forward notice.
bool take_forwarded_stop(const siginfo_t& info);

}  // namespace skidless::guest
