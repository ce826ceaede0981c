// A thread's signal mask and actions, and their mirror in the kernel.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Takes over the mask and the fault signals' actions that an image has inherited.
void adopt_signal_settings(Thread& thread, std::optional<abi::SigSet> mask);
// Makes the kernel's actions follow Machine::catches_fatal_signals and Process::may_dump_core.
void catch_fatal_signals(Thread& thread);
// Gives the kernel the guest's own, for an exec to inherit. False if the thread holds a signal. A runtime
// that serves ptrace starts with all blocked, since a notice would kill it before it has its handler.
bool expose_signal_settings(Thread& thread, bool keeps_runtime);
// Undoes that.
void catch_faults(Thread& thread);

// Gives the kernel the guest's mask. If the thread holds a signal, this returns false, and the
// delivery will do it.
bool mirror_mask(Thread& thread);
// False if the thread holds a signal.
bool block_all_signals(Thread& thread);

abi::Sigaction action_for(Thread& thread, int signal);
long exchange_action(Thread& thread, int signal, const abi::Sigaction* wanted, abi::Sigaction& old);

// The system calls.
long sys_sigaction(Thread& thread, const Syscall& call);
long sys_sigprocmask(Thread& thread, const Syscall& call);
// For a call that waits under the mask at `mask`, which may be 0.
long wait_with_mask(Thread& thread, const Syscall& call, GuestAddr mask);

}  // namespace skidless::guest
