#pragma once

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Otherwise the call is the runtime's own business, or gives the same answer everywhere and affects no
// other thread.
bool needs_attention(const Syscall& call);

long dispatch(const Caller& caller, Syscall call);

}  // namespace skidless::hermetic
