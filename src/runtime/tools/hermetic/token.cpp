#include "runtime/tools/hermetic/token.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>

#include <utility>

#include "base/fd.h"
#include "base/sys.h"
#include "runtime/sync/host_task.h"
#include "runtime/tools/hermetic/endings.h"

namespace skidless::hermetic {
namespace {

using sync::Liveness;

// Linux offers a process's signal to its first thread, so the others look later.
constexpr int kLooksLeftToTheLeader = 3;

// Far longer than any call sleeps that needs no help from another thread.
constexpr Nanos kPatienceWithASleeper = 2 * kSecond;

// Each thread that waits looks, so many must look seldom. Under ptrace, a stopped holder is the usual case.
Nanos between_looks(const RunState& run) {
  constexpr uint32_t kFewTasks = 64;
  return (run.is_traced ? 5 : 50) * kMillisecond * std::clamp(run.task_count / kFewTasks, 1U, 20U);
}

// The letter of proc(5). A wait for the disk is not an S.
char state_of(int tid) {
  const Fd file(
      sys::call(SYS_open, fmt::format("/proc/{0}/task/{0}/stat", tid).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  sys::call(SYS_read, file.get(), text.data(), text.size() - 1);
  const std::string_view status = text.data();
  const size_t name_end = status.rfind(") ");
  return name_end != std::string_view::npos ? text[name_end + 2] : '?';
}

// Takes the token from a holder who could not use it at two looks in a row, or who sleeps on in a call.
class Watch {
 public:
  bool takes_over(RunState& run, Task& self, const sync::Self& host) {
    uint32_t runner = run.runner;
    if (runner == RunState::kNobody) return false;
    Task& holder = run.task_slots[runner];
    if (has_evicted(holder, between_looks(run))) {
      run.runner = run.index_of(self);
      return true;
    }
    // An exec gives the thread its leader's id.
    const int tid = holder.is_in_exec ? holder.pid : holder.tid;
    const Liveness liveness =
        tid != 0 ? sync::liveness_of(host, {holder.liveness_lock, tid}) : Liveness::Alive;
    const int suspect = liveness == Liveness::Alive ? 0 : tid;
    if (std::exchange(suspect_, suspect) != suspect || suspect == 0) return false;
    if (!run.runner.compare_exchange_strong(runner, run.index_of(self))) return false;
    if (liveness == Liveness::Gone) {
      holder.state = Task::State::Dying;
      notice_deaths(run, false);
    } else if (state_of(tid) == 't') {
      note_thread_stop(holder);
      run.changes++;
    } else {
      note_stop(run, holder.process);
    }
    return true;
  }

 private:
  bool has_evicted(Task& holder, Nanos since_last_look) {
    uint32_t call = holder.calls;
    const bool is_same_call = std::exchange(call_, {holder.tid, call}) == std::pair(holder.tid, call);
    asleep_ = call % 2 != 0 && is_same_call && state_of(holder.tid) == 'S' ? asleep_ + since_last_look : 0;
    if (asleep_ < kPatienceWithASleeper || !holder.calls.compare_exchange_strong(call, call + 1))
      return false;
    holder.is_away = true;
    return true;
  }

  std::pair<int, uint32_t> call_;
  Nanos asleep_ = 0;
  int suspect_ = 0;
};

}  // namespace

SignalsBlocked::SignalsBlocked() {
  const auto all = abi::SigSet::all();
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before_, sizeof all);
}

SignalsBlocked::~SignalsBlocked() {
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
}

void hand_token_to(RunState& run, Task* next) {
  run.runner = next != nullptr ? run.index_of(*next) : RunState::kNobody;
  if (next == nullptr) return;
  next->wake_futex++;
  sys::call(SYS_futex, &next->wake_futex, FUTEX_WAKE, 1);
}

void await_token(RunState& run, Task& self, const guest::Thread& thread) {
  Watch watch;
  for (int looks = 0;;) {
    const uint32_t wake_futex = self.wake_futex;
    if (holds_token(run, self)) break;
    if (self.is_away) self.wants_turn = true;
    uint32_t nobody = RunState::kNobody;
    if (self.is_live() && run.runner.compare_exchange_strong(nobody, run.index_of(self))) break;
    const timespec patience = timespec_of(between_looks(run));
    if (sys::call(SYS_futex, &self.wake_futex, FUTEX_WAIT, wake_futex, &patience) != -ETIMEDOUT) continue;
    if (self.id == self.process || ++looks % kLooksLeftToTheLeader == 0) look_for_outside_signals(self);
    if (self.is_live() && watch.takes_over(run, self, sync::self_of(thread))) break;
  }
  self.is_away = self.is_stopped = false;
}

void look_for_outside_signals(Task& self) {
  abi::SigSet pending;
  sys::call(SYS_rt_sigpending, &pending, sizeof pending);
  if (pending.without(self.blocked.without(self.wait.awaited)).bits != 0) self.wants_turn = true;
}

}  // namespace skidless::hermetic
