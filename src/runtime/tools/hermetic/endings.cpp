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
constexpr int kMostNaps = 100'000;

// A leader stays as a zombie. Any other thread tells the parent only as it vanishes.
bool is_gone(const World& world, const Task& task) {
  // A tracer can hold it on its way out, and is the one to reap it.
  if (world.is_traced) return sched::liveness_of(task.tid) != sched::Liveness::Alive;
  if (task.tid != task.pid) return sys::call(SYS_tgkill, task.pid, task.tid, 0) == -ESRCH;
  return sched::liveness_of(task.tid) == sched::Liveness::Gone;
}

void spin_until(const auto& condition) {
  for (int naps = 0; naps < kMostNaps && !condition(); naps++) sys::call(SYS_nanosleep, &kNap, nullptr);
}

void tell_parent(World& world, int process) {
  // The kernel makes a zombie and signals its parent under one lock. Any wait call takes that lock too.
  siginfo_t unused{};
  sys::call(SYS_waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, nullptr);
  choose_receiver(world, world.ids.entry(process).parent, SIGCHLD);
  world.changes++;
}

void end_process(World& world, int process) {
  for (Timer& timer : world.timers()) {
    if (timer.process == process) timer = {};
  }
  drop_timer_descriptors(world, process, 0, UINT32_MAX);
  tell_parent(world, process);
}

}  // namespace

void mark_process_dying(World& world, int process) {
  for (Task& task : world.tasks()) {
    if (task.is_live() && task.process == process) task.state = Task::State::Dying;
  }
}

void notice_deaths(World& world, bool only_those_away) {
  for (Task& task : world.tasks()) {
    if (!task.is_live() || task.tid == 0 || (only_those_away && !task.is_away)) continue;
    if (sched::liveness_of(task.tid) == sched::Liveness::Gone) task.state = Task::State::Dying;
  }
}

void bury_the_dying(World& world) {
  for (Task& task : world.tasks()) {
    if (task.state != Task::State::Dying) continue;
    spin_until([&] { return is_gone(world, task); });
    task.state = Task::State::Free;
    world.endings++;
    world.has_lost_robust_futex |= task.holds_robust_futex;
    world.changes++;
    release_vfork_parent(world, task);
    const auto is_sibling = [&](const Task& other) {
      return other.state != Task::State::Free && other.process == task.process;
    };
    if (std::ranges::none_of(world.tasks(), is_sibling)) end_process(world, task.process);
  }
}

void note_thread_stop(Task& task) {
  if (task.is_away || task.state == Task::State::Vforking) return;
  spin_until([&] { return sched::liveness_of(task.tid) != sched::Liveness::Alive; });
  task.wants_turn = false;
  task.is_away = task.is_stopped = true;
}

void note_stop(World& world, int process) {
  for (Task& task : world.tasks()) {
    if (task.is_live() && task.process == process) note_thread_stop(task);
  }
  tell_parent(world, process);
}

void release_vfork_parent(World& world, Task& child) {
  const int id = std::exchange(child.vfork_parent, 0);
  if (Task* parent = id != 0 ? world.task(id) : nullptr) parent->state = Task::State::Ready;
}

}  // namespace skidless::hermetic
