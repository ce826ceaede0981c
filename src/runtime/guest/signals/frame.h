// Signal frames on the guest's stack, laid out as the kernel's are.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Builds a frame and points the registers at the handler. False if the frame cannot be written.
bool push_frame(Thread& thread, const siginfo_t& info, const abi::Sigaction& action);

// The frame that rt_sigreturn finds.
std::optional<abi::Ucontext> read_frame(const Thread& thread);
// Takes the registers and the alternate stack from it. False if it is damaged.
bool pop_frame(Thread& thread, const abi::Ucontext& context);

long sys_sigaltstack(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
