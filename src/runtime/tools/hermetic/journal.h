#pragma once

#include "common/run_shm/syscall_journal.h"
#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Performs a call, and notes its result and a hash of what it wrote, for --verify.
long dispatch_and_note(run_shm::SyscallJournal& journal, const Caller& caller, const Syscall& call);

}  // namespace skidless::hermetic
