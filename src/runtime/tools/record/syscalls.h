// Recording a syscall, and the kinds that need more than their row in the table.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Returns whether it has failed the call, as the table of syscalls demands.
bool refuse_if_unrecordable(guest::Thread& thread, guest::Syscall& call);

// Performs a call for the thread whose turn it is, and records what the kernel does to the guest.
void record_syscall(Recording& recording, Context& context, guest::Syscall& call);

// Returns false, and does nothing, for any other call.
bool perform_mapping_syscall(Recording& recording, Context& context, guest::Syscall& call);

// In a forked child: how its memory differs from its parent's.
void record_fork_advice(Recording& recording);

// For a call that writes to such a descriptor.
void perform_printing_syscall(Recording& recording, Context& context, guest::Syscall& call,
                              trace::Channel channel);

// The other threads of the process will have no more turns. Records what they have printed, and lets
// them print no more.
void settle_prints(Recording& recording, const guest::Process& process);

// Returns false, and does nothing, for any other call, and if no memory is shared.
bool perform_sigkill(Recording& recording, Context& context, guest::Syscall& call);

}  // namespace skidless::record
