// The tracer's view of a thread that the kernel has stopped for it. A signal handler may use it.
#pragma once

#include <sys/user.h>

#include <optional>

#include "runtime/guest/ptrace/tracee_state.h"

namespace skidless::guest {

struct Thread;

// A copy of what another process's runtime keeps of a thread. All runtimes have the same addresses.
class StoppedThread {
 public:
  // `host` has its real registers. There is none while the thread starts or ends.
  static std::optional<StoppedThread> read(int tid, const user_regs_struct& host);
  // If it is at a stop that the calling thread has been told of.
  static std::optional<StoppedThread> reported(int tid);
  // Returns 0 or an errno.
  long write() const;
  // Whether the thread is `tid`, and is still at that stop.
  bool is_current_for(int tid) const;
  // The kernel has reported a stop, which may be any thread's next.
  static void outdate_all() { generation++; }

  TraceStop stop;
  x86::Registers registers;

 private:
  long transfer(long number) const;

  static inline std::atomic<uint64_t> generation = 0;

  uint64_t generation_ = generation;
  int tid_ = 0;
  const Thread* thread_ = nullptr;
};

// A sandbox may kill a process for a call of ptrace, so the runtime makes none unless this is true.
bool may_trace(int tid);

user_regs_struct as_user_regs(const x86::Registers& registers, uint64_t syscall);

// A number in /proc/TID/status, such as "\nTgid:", or the first letter there. 0 if it cannot be read.
int status_field(int tid, std::string_view key);

}  // namespace skidless::guest
