// A traced thread's side of ptrace: it stops where the kernel would have stopped the guest, and obeys.
#pragma once

#include <ucontext.h>

#include "runtime/guest/syscalls/dispatch.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

extern "C" {
void skidless_ptrace_stop(void* vector_state, uint64_t vector_mask);
extern const std::byte skidless_ptrace_stopped[];
}

// Returns the signal that the tracer has injected, once it has resumed the thread or is gone.
int stop_for_tracer(Thread& thread, TraceStop::Kind kind, const siginfo_t& info, int code,
                    uint64_t message = 0);
// For a stop that is no signal's. `code` has the event above the signal.
int trap_to_tracer(Thread& thread, TraceStop::Kind kind, int code, uint64_t message = 0);

// For the signal handler. Returns whether the signal is a notice, or one that the tracer is to hear of.
bool take_notice(Thread& thread, const siginfo_t& info, ucontext_t& context);

// An exception's signal, which the thread takes before its next instruction.
void force_traced_signal(Thread& thread, const siginfo_t& info);

// As the kernel does on its way to user mode: stops for signals, delivers them, and restarts a call.
void return_to_guest(Thread& thread);

// Before an exec, with all signals blocked: the kernel keeps what is pending.
void give_notices_to_kernel(Thread& thread, bool keeps_runtime);

// The thread has retired the instruction.
void perform_traced_syscall(Thread& thread, Syscall call, const Entrance& entrance);
// The thread stands at the first instruction of a new image.
void finish_traced_exec(Thread& thread, int former_tid);
// A clone's child has its parent's options if the kernel attaches it.
void begin_tracee(Thread& child);

// Takes the trap flag away that steps the thread for its tracer.
void stop_stepping(Thread& thread);
// Puts the kernel's code in %rax, if a notice has interrupted the thread's call.
void take_restart_code(Thread& thread);

}  // namespace skidless::guest
