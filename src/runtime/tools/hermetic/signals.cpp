#include "runtime/tools/hermetic/signals.h"

#include <climits>
#include <utility>

#include "base/sys.h"

namespace skidless::hermetic {
namespace {

// Only the kernel may send what an interval timer does, so it travels as a POSIX timer with this id.
constexpr int kIntervalTimerId = -1;
constexpr int kFirstQueuedSignal = 32;

bool accepts(const Task& task, int signal) {
  return !task.blocked.has(signal) || (task.state == Task::State::Waiting && task.wait.awaited.has(signal));
}

bool is_armed(const Timer& timer) { return timer.kind != Timer::Kind::Free && timer.due != kNever; }

void send(RunState& run, const Timer& timer) {
  siginfo_t info{};
  info.si_signo = timer.signal;
  info.si_code = SI_TIMER;
  info.si_timerid = timer.kind == Timer::Kind::Interval ? kIntervalTimerId : timer.number;
  info.si_ptr = reinterpret_cast<void*>(timer.value);
  const int pid = run.ids.real(timer.process);
  if (timer.thread == 0) {
    sys::call(SYS_rt_sigqueueinfo, pid, timer.signal, &info);
    choose_receiver(run, timer.process, timer.signal);
  } else if (Task* receiver = run.task(timer.thread)) {
    sys::call(SYS_rt_tgsigqueueinfo, pid, receiver->tid, timer.signal, &info);
    make_receiver(*receiver, timer.signal);
  }
}

void fire(RunState& run, Timer& timer) {
  const uint64_t expirations =
      timer.interval == 0 ? 1 : 1 + (run.read(timer.clock) - timer.due) / timer.interval;
  timer.due = timer.interval == 0 ? kNever : later(timer.due, expirations * timer.interval);
  // A timer has one signal in the queue at most. The kernel sees to that for the others.
  const bool is_queued = timer.signal >= kFirstQueuedSignal && timer.unheard != 0;
  timer.unheard += expirations;
  run.changes++;
  if (timer.signal != 0 && !is_queued) send(run, timer);
}

}  // namespace

void make_receiver(Task& task, int signal) {
  if (!accepts(task, signal)) return;
  task.was_signalled = true;
  task.ticket = 0;
}

void choose_receiver(RunState& run, int process, int signal) {
  Task* chosen = nullptr;
  for (Task& task : run.tasks()) {
    if (!task.is_live() || task.process != process || !accepts(task, signal)) continue;
    if (chosen == nullptr || task.id == process) chosen = &task;
  }
  if (chosen != nullptr) make_receiver(*chosen, signal);
}

void fire_timers(RunState& run) {
  for (Timer& timer : run.timers()) {
    if (is_armed(timer) && timer.due <= run.read(timer.clock)) fire(run, timer);
  }
}

bool is_any_timer_due(RunState& run) {
  return std::ranges::any_of(run.timers(), [&](const Timer& timer) {
    return is_armed(timer) && timer.due <= run.read(timer.clock);
  });
}

Nanos time_to_next_timer(RunState& run, const Task* runner) {
  Nanos min = kNever;
  for (const Timer& timer : run.timers()) {
    if (!is_armed(timer)) continue;
    const bool is_runners =
        runner != nullptr &&
        timer.clock.owner == (timer.clock.kind == Clock::Kind::Thread ? runner->id : runner->process);
    if (timer.clock.is_wall() || is_runners)
      min = std::min(min, timer.due - std::min(timer.due, run.read(timer.clock)));
  }
  return min;
}

void virtualize(RunState& run, const Task& receiver, siginfo_t& info) {
  if (info.si_code == SI_TIMER && info.si_timerid == kIntervalTimerId) {
    info.si_code = SI_KERNEL;
    info.si_timerid = 0;
  } else if (info.si_code == SI_TIMER) {
    for (Timer& timer : run.timers()) {
      if (timer.kind != Timer::Kind::Posix || timer.process != receiver.process ||
          timer.number != info.si_timerid)
        continue;
      timer.overrun = static_cast<int>(
          std::clamp<uint64_t>(std::exchange(timer.unheard, 0), 1, uint64_t{INT_MAX} + 1) - 1);
      info.si_overrun = timer.overrun;
    }
  } else if (info.si_signo == SIGCHLD && info.si_code > 0) {
    info.si_pid = run.ids.shown(info.si_pid);
    info.si_utime = info.si_stime = 0;
  } else if (info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_MESGQ) {
    info.si_pid = run.ids.shown(info.si_pid);
  }
}

}  // namespace skidless::hermetic
