#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Returns whether it has failed the call, as the table of syscalls demands.
bool refuse_if_unrecordable(guest::Thread& thread, guest::Syscall& call);

// Performs a call for the thread whose turn it is, and records what the kernel does to the guest.
void record_syscall(Recording& recording, Context& context, guest::Syscall& call);

}  // namespace skidless::record
