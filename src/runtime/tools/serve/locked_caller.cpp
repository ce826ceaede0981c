#include "runtime/tools/serve/locked_caller.h"

#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/sampler.h"

namespace skidless::serve {
namespace {

using sync::RobustLock;

// A thread looks every million instructions. One that is stopped or killed never answers.
constexpr int kMaxNapsForAnswer = 1000;
constexpr timespec kNap{.tv_nsec = 50'000};

void await_answer(const Task& task, uint32_t change) {
  for (int nap = 0;
       nap < kMaxNapsForAnswer && task.is_in_guest_code && static_cast<int32_t>(task.seen - change) < 0;
       nap++) {
    sys::call(SYS_nanosleep, &kNap, nullptr);
  }
}

}  // namespace

bool Caller::is_served(uint64_t fd) const {
  return may_be_event(fd) && LockedCaller(*this, LockedCaller::Purpose::Read).served_event_at(fd) != nullptr;
}

LockedCaller::LockedCaller(const Caller& caller, Purpose purpose)
    : Caller(caller), run(*shared_root().run), own(*context.task) {
  RobustLock& lock = shared_root().lock;
  RobustLock::Wait how = RobustLock::kBriefly;
  if (purpose == Purpose::Read) how.if_stopped = RobustLock::IfStopped::GiveUp;
  holds_lock_ = lock.lock(context.self, how) != RobustLock::Outcome::GaveUp;
  if (holds_lock_) undo_log::begin();
  if (!own.has_ended) return;
  // Another thread is ending the process.
  if (holds_lock_) lock.unlock(context.self);
  while (true) sys::call(SYS_pause);
}

LockedCaller::~LockedCaller() {
  if (holds_lock_) {
    undo_log::commit();
    const bool notifies = std::exchange(run.must_notify_pollers, false);
    shared_root().lock.unlock(context.self);
    if (notifies) poll_notifier::notify(thread);
  }
  // The first is caught at once, so it must be the one that the kernel would take first.
  if (signals_.size() > 1)
    std::ranges::stable_sort(signals_, {},
                             [](const OverflowSignal& overflow) { return overflow.info.si_signo; });
  for (const OverflowSignal& overflow : signals_) context.suspects_a_death |= !deliver(overflow);
  for (const auto& [task, change] : touched_) await_answer(*task, change);
}

void LockedCaller::catch_up(bool hurry) {
  if (own.pmu().empty() || !holds_lock_) return;
  own.edit_pmu().count(reading_of(own));
  Sampler sampler(*this);
  own.edit_pmu().react(sampler, hurry);
  // That may have ended a skid, or emptied a PEBS buffer, ahead of the plan.
  if (hurry && sampler.has_acted()) touch(own);
}

pmu::Reading LockedCaller::reading_of(const Task& task) const {
  if (&task == &own)
    return {thread.cpu.slot().counts(), context.clock.now(), context.counting_cpu(), context.waits};
  pmu::Reading reading = task.pmu().last_reading();
  if (!task.slot.get()) return reading;
  reading.counts = run_shm::RunShm::read_counts(thread.own_fds->get(guest::OwnFd::RunShm), *task.slot.get())
                       .value_or(reading.counts);
  if (reading.counts != task.pmu().last_reading().counts && task.pid_space() == context.self.pid_space) {
    reading.cpu_time = std::max(reading.cpu_time, sync::cpu_time_of(task.tid()));
  }
  return reading;
}

void LockedCaller::touch(Task& task) {
  const uint32_t change = ++task.changes;
  task.edit_pmu();
  if (&task == &own) return;
  // Once is enough, and would otherwise be done for each member of a group.
  if (!touched_.empty() && touched_.back().first == &task) return;
  task.edit_pmu().count(reading_of(task));
  touched_.emplace_back(&task, change);
}

}  // namespace skidless::serve
