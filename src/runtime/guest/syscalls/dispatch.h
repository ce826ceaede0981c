#pragma once

#include <optional>

#include "runtime/engine/direct_syscall.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// How a call came in.
struct Entrance {
  bool is_i386 = false;  // by `int $0x80`, with that table's number
};

// Performs or emulates one system call. There is no result if the call has set %rax itself.
std::optional<long> dispatch(Thread& thread, Syscall call, const Entrance& entrance);
// The same, for one that the thread's seccomp filters have allowed.
std::optional<long> dispatch_allowed(Thread& thread, Syscall call, const Entrance& entrance);

Syscall syscall_in(const x86::Registers& registers, uint64_t number, const Entrance& entrance);

// The calls that translated code may make by itself: common ones that dispatch.cpp would only pass on.
engine::DirectPolicy direct_policy(const Thread& thread);
// From now on, those that write memory go through `dispatch`.
void stop_direct_syscalls_that_write();

}  // namespace skidless::guest
