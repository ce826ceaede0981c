// The calls that could reach the runtime's own descriptors.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Replaces any of them among the arguments with a number that is not open.
void hide_own_fds(const Thread& thread, Syscall& call);

long sys_dup_onto(Thread& thread, const Syscall& call);
long sys_close_range(Thread& thread, Syscall call);
// The guest has run out of descriptors. Returns whether some of the runtime's have moved beyond its limit.
bool give_way_to_guest(Thread& thread);
long sys_ioctl(Thread& thread, const Syscall& call);
long sys_getdents(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
