#pragma once

#include "runtime/guest/kernel.h"

namespace skidless::guest {

// Performs a real ptrace call. If it stops a thread of the same address space, as LeakSanitizer's does, that
// thread stops outside translated code and holds none of the runtime's locks, which the tracer will need.
long perform_ptrace(Thread& tracer, const Syscall& call);

}  // namespace skidless::guest
