// The calls that could reach the runtime's own descriptors.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Replaces any of them among the arguments with a number that is not open.
void hide_own_fds(const Thread& thread, Call& call);

long dup_onto_call(Thread& thread, const Call& call);
long close_range_call(Thread& thread, Call call);
// The guest has run out of descriptors. Returns whether some of the runtime's have moved beyond its limit.
bool give_way_to_guest(Thread& thread);
long ioctl_call(Thread& thread, const Call& call);
long getdents_call(Thread& thread, const Call& call);

}  // namespace skidless::guest
