// execve starts the runtime again, or else leaves the program to the kernel and says so.
#pragma once

#include <string>
#include <vector>

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/image/program.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

struct ExecRequest {
  int directory;
  GuestAddr path;
  GuestAddr arguments;
  GuestAddr environment;
  int flags;
};

// All that an exec allocates: see Thread::exec.
struct PendingExec {
  ProgramPath where;
  Program program;
  std::vector<std::string> variables;
  std::vector<const char*> arguments;
  std::vector<const char*> environment;
};

// Returns only if it fails.
long sys_exec(Thread& thread, const ExecRequest& request);

// landlock_restrict_self, after which an exec must still be able to start the runtime.
long sys_landlock_restrict(Thread& thread, const Syscall& call);

// Has the kernel run `where` itself, which leads to `program`, and notes that it goes uncounted.
long exec_natively(Thread& thread, const ProgramPath& where, const Program& program, const void* arguments,
                   const void* environment);

// Finds what the command that the user gave runs, as a shell would, and completes the handoff with
// it. A program that must run natively is started, and this does not return.
Result<> find_first_program(Thread& thread, Handoff& handoff, std::vector<std::string>& keeps_strings);

}  // namespace skidless::guest
