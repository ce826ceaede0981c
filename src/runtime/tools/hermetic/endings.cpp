#include "runtime/tools/hermetic/endings.h"

#include <sys/wait.h>

#include <utility>

#include "base/sys.h"
#include "runtime/sync/host_task.h"
#include "runtime/tools/hermetic/signals.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

constexpr timespec kNap = timespec_of(20 * kMicrosecond);
// A thread that a tracer holds on to must not stop the run for ever.
constexpr int kMaxNaps = 100'000;

// A leader stays as a zombie. Any other thread tells the parent only as it vanishes.
bool is_gone(const RunState& run, const Task& task) {
  // A tracer can hold it on its way out, and is the one to reap it.
  if (run.is_traced) return sync::liveness_of(task.tid) != sync::Liveness::Alive;
  if (task.tid != task.pid) return sys::call(SYS_tgkill, task.pid, task.tid, 0) == -ESRCH;
  return sync::liveness_of(task.tid) == sync::Liveness::Gone;
}

void spin_until(const auto& condition) {
  for (int naps = 0; naps < kMaxNaps && !condition(); naps++) sys::call(SYS_nanosleep, &kNap, nullptr);
}

void tell_parent(RunState& run, int process) {
  // The kernel makes a zombie and signals its parent under one lock. Any wait call takes that lock too.
  siginfo_t unused{};
  sys::call(SYS_waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, nullptr);
  choose_receiver(run, run.ids.entry(process).parent, SIGCHLD);
  run.changes++;
}

void end_process(RunState& run, int process) {
  for (Timer& timer : run.timers()) {
    if (timer.process == process) timer = {};
  }
  tell_parent(run, process);
}

}  // namespace

void free_task(RunState& run, Task& task) {
  task.state = Task::State::Free;
  if (!shares_fd_table(run, task)) drop_timer_descriptors(run, task, 0, UINT32_MAX);
}

void mark_process_dying(RunState& run, int process) {
  for (Task& task : run.tasks()) {
    if (task.is_live() && task.process == process) task.state = Task::State::Dying;
  }
}

void notice_deaths(RunState& run, bool only_those_away) {
  for (Task& task : run.tasks()) {
    if (!task.is_live() || task.tid == 0 || (only_those_away && !task.is_away)) continue;
    if (sync::liveness_of(task.tid) == sync::Liveness::Gone) task.state = Task::State::Dying;
  }
}

void reap_dying_tasks(RunState& run) {
  for (Task& task : run.tasks()) {
    if (task.state != Task::State::Dying) continue;
    spin_until([&] { return is_gone(run, task); });
    free_task(run, task);
    run.endings++;
    run.has_lost_robust_futex |= task.holds_robust_futex;
    run.changes++;
    release_vfork_parent(run, task);
    const auto is_sibling = [&](const Task& other) {
      return other.state != Task::State::Free && other.process == task.process;
    };
    if (std::ranges::none_of(run.tasks(), is_sibling)) end_process(run, task.process);
  }
}

void note_thread_stop(Task& task) {
  if (task.is_away || task.state == Task::State::Vforking) return;
  spin_until([&] { return sync::liveness_of(task.tid) != sync::Liveness::Alive; });
  task.wants_turn = false;
  task.is_away = task.is_stopped = true;
}

void note_stop(RunState& run, int process) {
  for (Task& task : run.tasks()) {
    if (task.is_live() && task.process == process) note_thread_stop(task);
  }
  tell_parent(run, process);
}

void release_vfork_parent(RunState& run, Task& child) {
  const int id = std::exchange(child.vfork_parent, 0);
  if (Task* parent = id != 0 ? run.task(id) : nullptr) parent->state = Task::State::Ready;
}

}  // namespace skidless::hermetic
