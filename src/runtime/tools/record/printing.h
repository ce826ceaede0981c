// A replay prints again what went to the first process's stdout and stderr. The trace says where the
// bytes are in the program's memory, and so does not grow with them.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// For a call that writes to such a descriptor.
void perform_printing_syscall(Recording& recording, Context& context, guest::Syscall& call,
                              trace::Channel channel);

// The other threads of the process will have no more turns. Records what they have printed, and lets
// them print no more.
void settle_prints(Recording& recording, const guest::Process& process);

}  // namespace skidless::record
