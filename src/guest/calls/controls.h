// The calls that change how a thread runs, where that would change how the runtime does.
#pragma once

#include "guest/thread.h"

namespace skidless::guest {

long arch_prctl_call(Thread& thread, const Call& call);
long prctl_call(Thread& thread, const Call& call);
long personality_call(Thread& thread, const Call& call);
long ptrace_call(Thread& thread, const Call& call);

}  // namespace skidless::guest
