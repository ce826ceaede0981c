// SIGKILL gives its victim no turn in which to mark its robust mutexes, so the kernel does that. The killer
// keeps all who share memory from running until the victim is dead.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Returns false, and does nothing, for any other call, and if no memory is shared.
bool perform_sigkill(Recording& recording, Context& context, guest::Syscall& call);

}  // namespace skidless::record
