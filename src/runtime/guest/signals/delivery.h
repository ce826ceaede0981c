#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Acts on the asynchronous signal that the thread holds.
void deliver_held_signal(Thread& thread);

// For an exception of the instruction at pc, or one that follows the instruction before it.
void deliver_fault(Thread& thread, const x86::Fault& fault);

// A signal that cannot wait: without a handler that can run now, it ends the process.
void force_signal(Thread& thread, const siginfo_t& info);
[[noreturn]] void die_by_signal(Thread& thread, const siginfo_t& info);

void queue_to_self(Thread& thread, const siginfo_t& info);
// False if the frame cannot be written. The second is the kernel's answer to that.
bool enter_handler(Thread& thread, siginfo_t info, abi::Sigaction action);
void raise_for_bad_frame(Thread& thread, int signal);

// Returns kNotStarted, or else 0 with all registers set.
long sys_sigreturn(Thread& thread);

// Builds a frame and points the registers at the handler. False if the frame cannot be written.
bool push_frame(Thread& thread, const siginfo_t& info, const abi::Sigaction& action);

// What a real rt_sigreturn needs to load the guest's registers. It points to `vectors`, which it takes.
abi::Ucontext take_context(Thread& thread, x86::VectorState::Frame& vectors);

// The frame that rt_sigreturn finds.
std::optional<abi::Ucontext> read_frame(const Thread& thread);
// Takes the registers and the alternate stack from it. False if it is damaged.
bool pop_frame(Thread& thread, const abi::Ucontext& context);

long sys_sigaltstack(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
