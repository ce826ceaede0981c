#pragma once

#include "tools/record/recording.h"

namespace skidless::record {

// Performs a call for the thread whose turn it is, and records what the kernel does to the guest.
void perform_call(Recording& recording, Context& context, guest::Call& call);

}  // namespace skidless::record
