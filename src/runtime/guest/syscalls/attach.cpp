#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/heap.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/handlers.h"

namespace skidless::guest {
namespace {

// A thread in vfork stops only when its child has gone, and that may need the locks.
constexpr int kMaxNaps = 10'000;
constexpr timespec kNap{.tv_nsec = 50'000};

// The caller holds the machine's lock.
std::shared_ptr<Process> process_of(const Machine& machine, int tid) {
  const auto found =
      std::ranges::find_if(machine.threads(), [&](const auto& entry) { return entry.first->tid == tid; });
  return found != machine.threads().end() ? found->first->process : nullptr;
}

// Leaves the news for the guest's own wait.
void wait_until_stopped(int tid) {
  for (int nap = 0; nap < kMaxNaps; nap++) {
    siginfo_t info{};
    if (sys::call(SYS_waitid, P_PID, tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL, nullptr) <
            0 ||
        info.si_pid != 0) {
      return;
    }
    sys::call(SYS_nanosleep, &kNap, nullptr);
  }
}

long stop_between_locks(Machine& machine, const Syscall& call, int tid) {
  const Lock threads(machine.mutex);
  const std::lock_guard memory(machine.space);
  const heap::Frozen frozen;
  const long result = sys::invoke(call.number, call.args);
  if (result == 0) wait_until_stopped(tid);
  return result;
}

}  // namespace

long perform_ptrace(Thread& tracer, const Syscall& call) {
  if (call.args[0] != PTRACE_ATTACH && call.args[0] != PTRACE_INTERRUPT)
    return sys::invoke(call.number, call.args);
  Machine& machine = tracer.machine;
  const auto tid = static_cast<int>(call.args[1]);
  std::unique_lock lock(machine.mutex);
  std::shared_ptr<Process> process = process_of(machine, tid);
  if (process == tracer.process) process.reset();
  lock.unlock();
  if (!process) return sys::invoke(call.number, call.args);

  park_threads(tracer, *process);
  const long result = stop_between_locks(machine, call, tid);
  release_threads(*process);
  lock.lock();
  process.reset();
  return result;
}

}  // namespace skidless::guest
