#pragma once

#include "common/run_shm/syscall_journal.h"
#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Otherwise the call is the runtime's own business, or gives the same answer everywhere and affects no
// other thread.
bool needs_attention(const Syscall& call);

long dispatch(const Caller& caller, Syscall call);

// Performs a call, and notes its result and a hash of what it wrote, for --verify.
long dispatch_and_note(run_shm::SyscallJournal& journal, const Caller& caller, const Syscall& call);

}  // namespace skidless::hermetic
