#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// Serves a call that concerns events, and passes any other on.
long serve(const Caller& caller, guest::Syscall call);

}  // namespace skidless::serve
