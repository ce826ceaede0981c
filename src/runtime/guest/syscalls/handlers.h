// The syscalls that dispatch.cpp cannot just pass on, besides those about memory, signals, paths and exec.
#pragma once

#include "runtime/guest/kernel.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Performs a real ptrace call. If it stops a thread of the same address space, as LeakSanitizer's does, that
// thread stops outside translated code and holds none of the runtime's locks, which the tracer will need.
long perform_ptrace(Thread& tracer, const Syscall& call);

// The kernel is not told, since the runtime's own clock reads the counter.
void make_rdtsc_fault(Thread& thread);

long sys_arch_prctl(Thread& thread, const Syscall& call);
long sys_prctl(Thread& thread, const Syscall& call);
long sys_pkey_alloc(Thread& thread, const Syscall& call);
long refuse_shadow_stack(Thread& thread, int error);
long sys_personality(Thread& thread, const Syscall& call);
long sys_ptrace(Thread& thread, const Syscall& call);

// Before any syscall. The second is for one that lets the caller write to another process.
void pin_written_code(Thread& thread, Syscall call);
void note_write_to_other_process(Thread& thread);

// Replaces any of them among the arguments with a number that is not open.
void hide_own_fds(const Thread& thread, Syscall& call);

long sys_dup_onto(Thread& thread, const Syscall& call);
long sys_unshare(Thread& thread, const Syscall& call);
long sys_close_range(Thread& thread, Syscall call);
// The guest has run out of descriptors. Returns whether some of the runtime's have moved beyond its limit.
bool give_way_to_guest(Thread& thread);
long sys_ioctl(Thread& thread, const Syscall& call);
long sys_getdents(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
