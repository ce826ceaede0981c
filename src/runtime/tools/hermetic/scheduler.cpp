#include "runtime/tools/hermetic/scheduler.h"

#include <fmt/core.h>

#include "base/non_copyable.h"
#include "common/abi/syscall_text.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/settings.h"
#include "runtime/tools/hermetic/endings.h"
#include "runtime/tools/hermetic/signals.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

using State = Task::State;

// Long enough that handing over costs a few percent.
constexpr Nanos kQuantum = 1 << 22;
// Where nobody else can run, the scheduler still looks this often for what it cannot foresee.
constexpr Nanos kLongQuantum = 64 * kQuantum;
constexpr Nanos kCostOfYielding = 10 * kMicrosecond;
// About what they take here in real time. Otherwise a second of system calls would last for minutes.
constexpr Nanos kCostOfCall = 10 * kMicrosecond;
constexpr Nanos kCostOfReadingClock = kMicrosecond;
constexpr Nanos kBurstOfCalls = kSecond;
constexpr Nanos kShortestNap = 50 * kMicrosecond;
constexpr Nanos kLongestNap = 10 * kMillisecond;
constexpr Nanos kIdleTimeLeftToTheLeader = 150 * kMillisecond;

bool can_run(const RunState& run, const Task& task) {
  if (!task.is_live() || task.state == State::Vforking) return false;
  if (task.is_away) return task.wants_turn;
  return task.state == State::Ready || task.was_signalled || task.wants_turn ||
         (task.wait.futex.is_shared && task.endings_at_last_try != run.endings) ||
         task.wait.until <= run.now ||
         ((task.wait.retries || run.kernel_sends_signals) && task.changes_at_last_try != run.changes);
}

bool depends_on_outside(const Task& task) {
  return task.is_live() && (task.is_away || (task.state == State::Waiting && task.wait.is_outside));
}

Task* next_in_line(RunState& run) {
  const auto place = [](const Task& task) { return std::pair(!task.is_urgent, task.ticket); };
  Task* next = nullptr;
  for (Task& task : run.tasks()) {
    if (can_run(run, task) && (next == nullptr || place(task) < place(*next))) next = &task;
  }
  return next;
}

Nanos first_timeout(RunState& run) {
  Nanos first = kNever;
  for (const Task& task : run.tasks()) {
    if (task.state == State::Waiting && !task.is_away) first = std::min(first, task.wait.until);
  }
  return first;
}

// Nobody can run. Time skips to the next timeout, but the outside gets as long in real time to answer. If
// it does, no virtual time has passed.
void idle(RunState& run, Task& self) {
  const Nanos next = std::min(first_timeout(run), later(run.now, time_to_next_timer(run, nullptr)));
  const Nanos patience =
      next == kNever || std::ranges::any_of(run.tasks(), depends_on_outside) ? next - run.now : 0;
  if (run.idle_time >= patience) {
    run.now = next;
    run.idle_time = 0;
    return;
  }
  const Nanos nap =
      std::min(patience - run.idle_time, std::clamp(run.idle_time / 8, kShortestNap, kLongestNap));
  const timespec time = timespec_of(nap);
  sys::call(SYS_nanosleep, &time, nullptr);
  run.idle_time += nap;
  run.endings++;
  run.changes++;
  notice_deaths(run, true);
  if (self.id == self.process || run.idle_time > kIdleTimeLeftToTheLeader) look_for_outside_signals(self);
}

long result_of_signal(const Caller& caller, OnSignal on_signal) {
  const abi::Sigaction action = guest::action_for(caller.thread, caller.thread.signals.held.si_signo);
  const bool restarts =
      on_signal == OnSignal::MayRestart && (!action.has_handler() || (action.flags & SA_RESTART) != 0);
  return restarts ? guest::kRestart : -EINTR;
}

// A call such as ppoll lets other signals in for as long as it waits, and sigtimedwait keeps its own out.
class WaitingMask : NonCopyable {
 public:
  WaitingMask(guest::Thread& thread, abi::SigSet awaited)
      : thread_(thread),
        differs_(thread.signals.waiting_mask || awaited.without(thread.signals.mask).bits != 0) {
    mirror(thread.signals.blocked() | awaited);
  }
  ~WaitingMask() { mirror(thread_.signals.mask); }

 private:
  // It does not start once the thread holds a signal.
  void mirror(abi::SigSet mask) const {
    if (!differs_) return;
    mask = mask.without(guest::kFaultSignals);
    thread_.perform({SYS_rt_sigprocmask, {SIG_SETMASK, sys::word(&mask), 0, sizeof mask}});
  }

  guest::Thread& thread_;
  bool differs_;
};

long wait_until_settled(const Caller& caller, const Blocked& blocked, const Attempt& attempt) {
  const WaitingMask mask(caller.thread, blocked.wait.awaited);
  while (!caller.holds_signal()) {
    caller.task.changes_at_last_try = caller.run.changes;
    caller.task.endings_at_last_try = caller.run.endings;
    take_turn(caller);
    if (caller.task.state == State::Ready) return 0;
    if (const auto result = attempt ? attempt() : std::nullopt) return *result;
    if (blocked.wait.until <= caller.run.now && !caller.holds_signal()) return blocked.after_timeout;
  }
  return result_of_signal(caller, blocked.on_signal);
}

}  // namespace

void account(const Caller& caller) {
  const InsnCount retired = caller.thread.cpu.retired();
  // It is -1 if a call that was counted has not started after all.
  const Nanos passed = retired - std::exchange(caller.context.accounted, retired);
  if (passed == 0) return;
  caller.run.now += passed;
  caller.run.idle_time = 0;
  caller.task.cpu_time += passed;
  caller.run.ids.entry(caller.task.process).cpu_time += passed;
}

void charge_syscall(const Caller& caller, long number) {
  const bool reads_clock = number == SYS_clock_gettime || number == SYS_gettimeofday || number == SYS_time;
  RunState& run = caller.run;
  const Nanos cost = reads_clock ? kCostOfReadingClock : kCostOfCall;
  run.calls_paid_at = std::max(run.calls_paid_at, run.now) + cost;
  if (run.calls_paid_at - run.now <= kBurstOfCalls) return;
  run.calls_paid_at = run.now + kBurstOfCalls + cost;
  // A fast timer must leave the program some instructions between its signals.
  if (time_to_next_timer(run, nullptr) > cost) run.now += cost;
}

void plan(const Caller& caller) {
  RunState& run = caller.run;
  const bool is_contended = std::ranges::any_of(run.tasks(), [&](const Task& other) {
    return &other != &caller.task && (can_run(run, other) || depends_on_outside(other));
  });
  const Nanos soon = run.now + 1;
  const Nanos needed =
      is_contended ? soon : std::clamp(first_timeout(run), soon, align_up(soon, kLongQuantum));
  caller.context.stop_at =
      std::min(align_up(needed, kQuantum), later(run.now, time_to_next_timer(run, &caller.task)));
}

void end_slice(const Caller& caller) {
  RunState& run = caller.run;
  if (caller.context.stop_at % kLongQuantum == 0 || std::ranges::any_of(run.tasks(), depends_on_outside))
    run.changes++;
  if (caller.context.stop_at % kLongQuantum == 0) run.endings++;
  caller.task.ticket = ++run.last_ticket;
  take_turn(caller);
}

void yield(const Caller& caller) {
  caller.run.now += kCostOfYielding;
  if (caller.run.now >= caller.context.stop_at) return end_slice(caller);
  caller.task.ticket = ++caller.run.last_ticket;
  take_turn(caller);
}

void take_turn(const Caller& caller) {
  RunState& run = caller.run;
  Task& self = caller.task;
  self.blocked = caller.thread.signals.blocked();
  std::optional<SignalsBlocked> blocked;
  const auto is_dying = [](const Task& task) { return task.state == State::Dying; };
  if (!holds_token(run, self) || is_any_timer_due(run) || next_in_line(run) != &self ||
      std::ranges::any_of(run.tasks(), is_dying)) {
    blocked.emplace();
    // A tool underneath learns that the thread is not running guest code.
    caller.forward({SYS_gettid, {}, Syscall::Origin::Runtime});
  }
  while (blocked) {
    await_token(run, self, caller.thread);
    reap_dying_tasks(run);
    fire_timers(run);
    Task* next = next_in_line(run);
    if (next == &self) break;
    if (next != nullptr) {
      hand_token_to(run, next);
    } else {
      idle(run, self);
    }
  }
  if (std::exchange(run.has_lost_robust_futex, false)) {
    caller.thread.machine.refuse(
        "EOWNERDEAD for the robust mutexes of a killed process",
        "the signal came from outside the run, or its sender may not write to that process's memory");
  }
  self.was_signalled = self.is_urgent = false;
  self.wants_turn = false;
  flush_timer_descriptors(run, self);
  plan(caller);
  blocked.reset();
  pass_outside_signal_to_leader(caller);
}

void pass_outside_signal_to_leader(const Caller& caller) {
  guest::SignalState& state = caller.thread.signals;
  if (!caller.holds_signal() || caller.task.id == caller.task.process) return;
  const int signal = state.held.si_signo;
  const bool is_from_outside =
      state.held.si_code == SI_KERNEL ||
      (state.held.si_code == SI_USER && caller.run.ids.shown(state.held.si_pid) <= IdTable::kCallersSession);
  Task* leader = is_from_outside ? caller.run.task(caller.task.process) : nullptr;
  if (leader == nullptr || leader->blocked.has(signal) ||
      sys::call(SYS_tgkill, leader->pid, leader->tid, signal) < 0)
    return;
  make_receiver(*leader, signal);
  plan(caller);
  state.holding = 0;
  const abi::SigSet mask = state.blocked().without(guest::kFaultSignals);
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

void give_turn_away(RunState& run) {
  // Whoever gets it decides again, once the dying are gone, and waits if nobody can run. The kernel
  // still holds the parent of a vfork.
  Task* next = next_in_line(run);
  for (Task& task : run.tasks()) {
    if (next == nullptr && task.is_live() && !task.is_away && task.state != State::Vforking) next = &task;
  }
  hand_token_to(run, next);
}

long wait_and_retry(const Caller& caller, const Blocked& blocked, const Attempt& attempt) {
  Task& self = caller.task;
  // A thread that asks without waiting is most often in a loop.
  if (blocked.wait.until <= caller.run.now) caller.run.now += kCostOfYielding;
  self.state = State::Waiting;
  self.wait = blocked.wait;
  self.ticket = ++caller.run.last_ticket;
  const long result = wait_until_settled(caller, blocked, attempt);
  self.state = State::Ready;
  self.wait = {};
  return result;
}

void serve_waiters(const Caller& caller, IpcObject object) {
  bool has_waiters = false;
  for (Task& task : caller.run.tasks()) {
    if (task.state == State::Waiting && task.wait.object == object) has_waiters = task.is_urgent = true;
  }
  if (!has_waiters) return;
  caller.run.changes++;
  take_turn(caller);
}

void go_away(const Caller& caller) {
  const SignalsBlocked blocked;
  caller.task.blocked = caller.thread.signals.blocked();
  caller.task.is_away = true;
  caller.task.ticket = ++caller.run.last_ticket;
  caller.run.changes++;
  give_turn_away(caller.run);
}

void come_back_from(const Caller& caller, const Syscall& call) {
  caller.thread.machine.refuse(fmt::format("a fixed schedule around {}", abi::syscall_name(call.number)),
                               "the call waited in real time, so the counts may vary");
  take_turn(caller);
}

long perform_away(const Caller& caller, Syscall call) {
  go_away(caller);
  caller.inner.perform(caller.thread, call);
  take_turn(caller);
  return call.result;
}

}  // namespace skidless::hermetic
