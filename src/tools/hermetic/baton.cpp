#include "tools/hermetic/baton.h"

#include <linux/futex.h>

#include <utility>

#include "base/sys.h"
#include "sched/host_task.h"
#include "tools/hermetic/endings.h"

namespace skidless::hermetic {
namespace {

using sched::Liveness;

constexpr timespec kBetweenLooks = timespec_of(50 * kMillisecond);
// Linux offers a process's signal to its first thread, so the others look later.
constexpr int kLooksLeftToTheLeader = 3;

// Takes the baton from a holder who could not use it at two looks in a row.
class Watch {
 public:
  bool takes_over(World& world, Task& self) {
    uint32_t runner = world.runner;
    if (runner == World::kNobody) return false;
    Task& holder = world.task_slots[runner];
    // An exec gives the thread its leader's id.
    const int tid = holder.is_in_exec ? holder.pid : holder.tid;
    const Liveness liveness = tid != 0 ? sched::liveness_of(tid) : Liveness::Alive;
    const int suspect = liveness == Liveness::Alive ? 0 : tid;
    if (std::exchange(suspect_, suspect) != suspect || suspect == 0) return false;
    if (!world.runner.compare_exchange_strong(runner, world.index_of(self))) return false;
    if (liveness == Liveness::Gone) {
      holder.state = Task::State::Dying;
      notice_deaths(world, false);
    } else {
      note_stop(world, holder.process);
    }
    return true;
  }

 private:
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

void hand_baton_to(World& world, Task* next) {
  world.runner = next != nullptr ? world.index_of(*next) : World::kNobody;
  if (next == nullptr) return;
  next->bell++;
  sys::call(SYS_futex, &next->bell, FUTEX_WAKE, 1);
}

void await_baton(World& world, Task& self) {
  Watch watch;
  for (int looks = 0;;) {
    const uint32_t bell = self.bell;
    if (holds_baton(world, self)) break;
    if (self.is_away) self.wants_turn = true;
    uint32_t nobody = World::kNobody;
    if (self.is_live() && world.runner.compare_exchange_strong(nobody, world.index_of(self))) break;
    if (sys::call(SYS_futex, &self.bell, FUTEX_WAIT, bell, &kBetweenLooks) != -ETIMEDOUT) continue;
    if (self.id == self.process || ++looks % kLooksLeftToTheLeader == 0) look_for_outside_signals(self);
    if (self.is_live() && watch.takes_over(world, self)) break;
  }
  self.is_away = self.is_stopped = false;
}

void look_for_outside_signals(Task& self) {
  abi::SigSet pending;
  sys::call(SYS_rt_sigpending, &pending, sizeof pending);
  if (pending.without(self.blocked.without(self.wait.awaited)).bits != 0) self.wants_turn = true;
}

}  // namespace skidless::hermetic
