// The calls that change how a thread runs, where that would change how the runtime does.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// The kernel is not told, since the runtime's own clock reads the counter.
void make_rdtsc_fault(Thread& thread);

long arch_prctl_call(Thread& thread, const Call& call);
long prctl_call(Thread& thread, const Call& call);
long pkey_alloc_call(Thread& thread, const Call& call);
long rseq_call(Thread& thread, const Call& call);
long refuse_shadow_stack(Thread& thread, int error);
long personality_call(Thread& thread, const Call& call);
long ptrace_call(Thread& thread, const Call& call);

}  // namespace skidless::guest
