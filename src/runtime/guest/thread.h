// A guest thread is passive data. A driver runs it, with runtime/guest/execution.h.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/non_copyable.h"
#include "common/abi/syscall_outputs.h"
#include "runtime/engine/cpu.h"
#include "runtime/guest/image/handoff.h"
#include "runtime/guest/kernel.h"
#include "runtime/guest/limits.h"
#include "runtime/guest/liveness_lock.h"
#include "runtime/guest/ptrace/tracee_state.h"
#include "runtime/guest/rseq.h"
#include "runtime/guest/signals/cpu_timer.h"
#include "runtime/guest/signals/state.h"
#include "runtime/guest/syscalls/own_fds.h"
#include "runtime/guest/tool.h"

namespace skidless::guest {

class Machine;
struct PendingExec;
struct SeccompFilter;
class StoppedThread;

// What the threads of one thread group share.
struct Process {
  int pid = 0;
  run_shm::SlotIndex first_slot = 0;
  // Nonzero while one thread ends, replaces or attaches to the process. The others wait on it.
  std::atomic<int> parked_by = 0;
  GuardedLivenessLock liveness_lock;
  Limits limits;

  enum class Dump : int { None, Gathering, Loading };
  bool may_dump_core = false;
  std::atomic<Dump> dump{};
  std::atomic<int> threads_to_load = 0;
};

struct Ending {
  int status = 0;
  int signal = 0;
};

struct Thread : NonCopyable {
  Thread(Machine& owner, run_shm::MappedSlot slot);
  ~Thread();

  // Takes a call through the machine's kernel.
  long perform(Syscall call);
  // A call that the runtime makes for this thread.
  template <typename... Words>
  long syscall(long number, Words... words) {
    return perform({number, {sys::word(words)...}, Syscall::Origin::Runtime});
  }

  engine::Cpu cpu;
  Machine& machine;
  // Each is shared as the flags of clone say. libc believes that it has one thread, so these count
  // their owners without atomics: copy and drop them under the machine's lock.
  std::shared_ptr<Process> process;
  std::shared_ptr<SignalActions> actions;
  std::shared_ptr<OwnFds> own_fds;

  int tid = 0;
  SignalState signals;
  Tracee tracee;
  std::unique_ptr<StoppedThread> last_tracee;  // a tracer makes many requests at each stop
  CpuTimer cpu_timer;
  bool rdtsc_faults = false;  // PR_SET_TSC
  bool cpuid_faults = false;  // ARCH_SET_CPUID
  RseqState rseq;
  std::atomic<Process::Dump> dump{};
  std::atomic<const SeccompFilter*> seccomp = nullptr;
  // A vfork child's exec leaves the parent's heap behind, so what it needs is freed with the thread.
  std::unique_ptr<PendingExec> exec;
  std::unique_ptr<abi::SyscallOutputs> outputs;      // for pin_written_code
  std::vector<std::unique_ptr<ToolData>> tool_data;  // in the order of the machine's tools
  ToolExecState tool_exec_state{};
  Ending ending;  // for Tool::thread_ending
  std::optional<int> exit_status;
};

// The one owner of a descriptor that the runtime has opened for a thread.
class ThreadFd {
 public:
  ThreadFd() = default;
  // Takes a call's result as it is: a negative one makes an empty ThreadFd.
  ThreadFd(Thread& thread, long fd) : thread_(&thread), fd_(static_cast<int>(fd)) {}
  ThreadFd(ThreadFd&& other) noexcept : thread_(other.thread_), fd_(other.release()) {}
  ThreadFd& operator=(ThreadFd other) noexcept {
    std::swap(thread_, other.thread_);
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~ThreadFd() {
    if (fd_ >= 0) thread_->syscall(SYS_close, fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  Thread* thread_ = nullptr;
  int fd_ = -1;
};

}  // namespace skidless::guest
