// The calls that change how a thread runs, where that would change how the runtime does.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// The kernel is not told, since the runtime's own clock reads the counter.
void make_rdtsc_fault(Thread& thread);

long sys_arch_prctl(Thread& thread, const Syscall& call);
long sys_prctl(Thread& thread, const Syscall& call);
long sys_pkey_alloc(Thread& thread, const Syscall& call);
long sys_rseq(Thread& thread, const Syscall& call);
long refuse_shadow_stack(Thread& thread, int error);
long sys_personality(Thread& thread, const Syscall& call);
long sys_ptrace(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
