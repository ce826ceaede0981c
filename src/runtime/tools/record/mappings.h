// Records the calls that change the guest's mappings. They arrive as the runtime makes them, with the
// addresses that it has chosen.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Returns false, and does nothing, for any other call.
bool perform_mapping_syscall(Recording& recording, Context& context, guest::Syscall& call);

// In a forked child: how its memory differs from its parent's.
void record_fork_advice(Recording& recording);

}  // namespace skidless::record
