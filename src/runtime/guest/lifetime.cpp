#include "runtime/guest/lifetime.h"

#include <linux/futex.h>
#include <sys/prctl.h>

#include <climits>
#include <ctime>

#include "runtime/guest/core_dump.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/faults_allowed.h"
#include "runtime/guest/signals/settings.h"

namespace skidless::guest {
namespace {

using counts::Slot;

// A thread that a tracer has stopped, or that waits for a page, must not hold up the end for ever.
constexpr int kMaxParkingNaps = 10'000;
constexpr timespec kParkingNap{.tv_nsec = 50'000};

bool is_other_of(const Process& process, const Thread& other, const Thread& thread) {
  return &other != &thread && other.process.get() == &process;
}

bool others_are_running(Thread& thread, const Process& process) {
  const Lock lock(thread.machine.mutex);
  return std::ranges::any_of(thread.machine.threads(), [&](const auto& entry) {
    return is_other_of(process, *entry.first, thread) && entry.first->cpu.running();
  });
}

void wait_until_released(Thread& thread, Process& process) {
  while (const int parker = process.parked_by) {
    if (thread.process->dump != Process::Dump::None) wait_for_dump(thread);
    sys::call(SYS_futex, &process.parked_by, FUTEX_WAIT_PRIVATE, parker, nullptr);
  }
}

void close_slot(Thread& thread) {
  run_shm::RunShm& shm = thread.machine.shm;
  Slot& slot = thread.cpu.slot();
  // Another thread may have renamed this one through /proc.
  if (shm.settings().slot_per_thread) thread.syscall(SYS_prctl, PR_GET_NAME, slot.name.data());
  slot.state = Slot::State::Ended;
  shm.give_back(thread.cpu.slot_index());
}

// All signals are blocked.
void save_translations_at_exit(Thread& thread) {
  engine::CodeCache& cache = thread.machine.space.cache();
  if (!cache.has_work_to_save(layout::kEverywhere)) return;
  const FaultsAllowed file_may_have_shrunk(true);
  cache.save(layout::kEverywhere);
}

}  // namespace

Result<run_shm::MappedSlot> take_slot(run_shm::RunShm& shm, int shm_fd) {
  const auto index = shm.take_slot();
  if (!index) {
    return Error{
        .what = "cannot count another thread",
        .cause = "the shared memory for the counts is full",
        .remedy = "leave out --per-thread and --per-process, or raise the file size limit (ulimit -f)"};
  }
  return run_shm::RunShm::map_slot(shm_fd, *index, shm.settings().private_size());
}

void open_slot(Thread& thread, std::string_view name) {
  open_slot(thread, name, static_cast<int>(thread.syscall(SYS_gettid)));
}

void open_slot(Thread& thread, std::string_view name, int tid) {
  Process& process = *thread.process;
  thread.tid = tid;
  if (process.pid == 0) process.pid = thread.tid;
  Slot& slot = thread.cpu.slot();
  slot.pid = slot.shown_pid = process.pid;
  slot.tid = slot.shown_tid = thread.tid;
  slot.process = process.first_slot;
  slot.set_name(name);
  slot.state = Slot::State::Settled;
}

long sys_exit(Thread& thread, int status) {
  if (!block_all_signals(thread)) return kNotStarted;
  thread.ending = {.status = status};
  for (Tool* tool : thread.machine.tools_unwinding()) tool->thread_ending(thread, false);
  const Lock lock(thread.machine.mutex);
  close_slot(thread);
  thread.exit_status = status;
  return 0;
}

void sys_exit_group(Thread& thread, int status) {
  thread.ending = {.status = status};
  prepare_process_end(thread);
  thread.syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

void prepare_process_end(Thread& thread) {
  // The handler writes to the slot, which is about to be another thread's.
  const auto all = abi::SigSet::all();
  thread.syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all);
  park_threads(thread, *thread.process);
  // A program that crashes may have written anywhere, even over its translations.
  if (thread.ending.signal == 0) save_translations_at_exit(thread);
  for (Tool* tool : thread.machine.tools_unwinding()) tool->thread_ending(thread, true);
  const Lock lock(thread.machine.mutex);
  // Their slots are not reused: a sibling can still be charging the system call that it is entering.
  for (const auto& [other, owner] : thread.machine.threads()) {
    if (!is_other_of(*thread.process, *other, thread) || other->exit_status) continue;
    Slot::State settled = Slot::State::Settled;
    other->cpu.slot().state.compare_exchange_strong(settled, Slot::State::Ended);
  }
  close_slot(thread);
}

void park_threads(Thread& thread, Process& process) {
  if (process.parked_by == thread.tid) return;
  for (int none = 0; !process.parked_by.compare_exchange_strong(none, thread.tid); none = 0) {
    wait_until_released(thread, process);
  }
  {
    const Lock lock(thread.machine.mutex);
    for (const auto& [key, other] : thread.machine.threads()) {
      if (is_other_of(process, *other, thread)) other->cpu.interrupt();
    }
  }
  for (int nap = 0; nap < kMaxParkingNaps && others_are_running(thread, process); nap++) {
    sys::call(SYS_nanosleep, &kParkingNap, nullptr);
  }
}

void release_threads(Process& process) {
  process.parked_by = 0;
  sys::call(SYS_futex, &process.parked_by, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void wait_while_parked(Thread& thread) { wait_until_released(thread, *thread.process); }

}  // namespace skidless::guest
