#include "frontend/debug/core/debugger.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace skidless::debug {

using replay_rpc::Hit;

Debugger::Debugger(Timeline& timeline, const Arrival& arrival) : timeline_(timeline), target_(timeline) {
  stand_at(arrival.hit, arrival.hit.tid);
}

void Debugger::stand_at(Hit hit, uint32_t wanted_tid) {
  hit.time = timeline_.here().time;
  hit.tid = living_thread(wanted_tid);
  last_stop_ = hit;
}

uint32_t Debugger::living_thread(uint32_t wanted) {
  const auto threads = target_.threads();
  if (!threads || threads->empty()) return pid();
  for (const uint32_t tid : {wanted, timeline_.here().tid}) {
    if (std::ranges::count(*threads, tid, &replay_rpc::Thread::tid) != 0) return tid;
  }
  return threads->front().tid;
}

Result<Arrival> Debugger::move_on_timeline(const Move& move, ReplayObserver& observer) {
  using Step = replay_rpc::StopCriteria::Step;
  replay_rpc::StopCriteria criteria{.pid = pid(),
                                    .only_tid = move.is_alone ? move.tid : 0,
                                    .signals = move.steps && move.is_backward ? 0 : move.signals,
                                    .breakpoints = move.breakpoints,
                                    .watchpoints = move.watchpoints,
                                    .syscalls = move.syscalls,
                                    .forks = move.stops_at_forks};
  if (move.steps) {
    criteria.stepper = move.tid;
    criteria.step = move.is_backward ? Step::Before : Step::After;
  }
  if (move.is_backward) return timeline_.backward(criteria, observer);
  auto arrival = timeline_.forward(criteria, last_stop_, observer);
  if (!arrival || arrival->hit.kind != Hit::Kind::Step || move.is_alone) return arrival;
  // A step lasts until the thread is about to take the next. By then a syscall that blocks has returned.
  if (timeline_.here().tid == move.tid && timeline_.here().is_before_step) return arrival;
  criteria.step = Step::Before;
  return timeline_.forward(criteria, {}, observer);
}

Arrival Debugger::perform(const Move& move, ReplayObserver& observer) {
  const bool diverts = !move.is_backward && target_.is_diverted();
  if (!diverts && target_.has_copy()) {
    if (!target_.copy_has_run())
      observer.print("skidless: a recording cannot be changed, so what you have set is undone.\n");
    target_.drop_copy();
  }
  const auto arrival = diverts ? target_.run_diversion(move.steps, move.breakpoints, observer)
                               : move_on_timeline(move, observer);
  if (arrival) return *arrival;
  observer.print(arrival.error().message());
  target_.drop_copy();
  return {Arrival::Cause::Interrupt};
}

Result<Arrival> Debugger::go_to(const Place& place, ReplayObserver& observer) {
  target_.drop_copy();
  auto arrival = timeline_.go_to(place, observer);
  if (arrival) stand_at(arrival->hit, arrival->hit.tid);
  return arrival;
}

// Once the client has been told of a signal, it stays told until the timeline moves.
void Debugger::note_stop(const Hit& hit) {
  const bool stays_told = last_stop_.kind == Hit::Kind::Signal && last_stop_.time == hit.time;
  if (!stays_told && !target_.has_copy()) last_stop_ = hit;
}

std::string Debugger::describe_end() const {
  const std::optional<trace::End>& end = timeline_.history().end;
  if (!end) return "skidless: the recording of this process ends here.\n";
  if (end->signal == 0)
    return fmt::format("skidless: the process exits here, with status {}.\n", end->status);
  const char* name = sigabbrev_np(static_cast<int>(end->signal));
  return fmt::format("skidless: the process dies here, of signal {} ({}).\n", end->signal,
                     name != nullptr ? name : "real-time");
}

}  // namespace skidless::debug
