// ETXTBSY. The kernel knows only the runtime as a process's program, so it would let the guest's be written
// to. Each process holds a lock on its program's file instead, which the kernel drops however the process
// ends.
#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// For as long as `fd` is open, the run's processes cannot open its file for writing.
void mark_as_running(Thread& thread, int fd);

// Whether the call would open or truncate such a file.
bool writes_to_running_program(Thread& thread, const Syscall& call);

// Whether someone has the file open for writing. Only its owner can find out.
bool is_open_for_writing(Thread& thread, int fd);

}  // namespace skidless::guest
