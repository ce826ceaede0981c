// System calls that take a path, performed through the overlay. One that is harmless to repeat goes to the
// kernel first, and its result tells whether the overlay needs a look. So an ordinary stat costs no other
// call, and an ordinary open none without tools, and one fstat with them.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// open, creat, openat and openat2.
long sys_open(Thread& thread, const Syscall& call);
// Any other call. One that takes no path is only performed.
long path_syscall(Thread& thread, const Syscall& call);

}  // namespace skidless::guest
