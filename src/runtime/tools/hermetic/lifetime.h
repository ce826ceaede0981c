// How threads join the schedule, keep their place through an exec, and leave.
#pragma once

#include "runtime/guest/driver.h"
#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// Returns the first thread, which holds the token.
Task& start_world(RunState& run, const run_shm::Hermetic& settings);

// The parent's steps around a clone, and the child's first. The first gives 0, or refuses the clone.
long vet_child(const Caller& parent, const guest::CloneRequest& request);
std::unique_ptr<Context> plan_child(const Caller& parent, const guest::CloneRequest& request);
void finish_clone(const Caller& parent, long result);
void start_child(const Caller& child);

long refuse_pid_namespace(const Caller& caller);

// Returns only if the exec fails.
long sys_exec(const Caller& caller, Syscall call);
Task& resume_after_exec(RunState& run, const guest::Thread& thread);

void end_thread(const Caller& caller, bool whole_process);

}  // namespace skidless::hermetic
