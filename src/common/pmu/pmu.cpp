#include "common/pmu/pmu.h"

#include <algorithm>
#include <utility>

namespace skidless::pmu {
namespace {

using counts::Event;
using Source = CounterSpec::Source;

// The bug needs a skid to lose events in.
constexpr uint32_t kSkidOfFreezeBug = 24;
// The remainder that a counting event held when it reached the PEBS path, and was reloaded with.
constexpr uint64_t kStormPeriod = 256;
// A clock is looked at, since it cannot be counted down. It runs at least so many instructions between looks.
constexpr uint64_t kMinBetweenClockReadings = 2'000;

uint64_t growth(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

// Only a conditional branch can be not taken. In another thread's reading, one of the three counts can be a
// block ahead of the others. The next reading makes up for that, so the arithmetic must wrap.
uint64_t events_between(const CounterSpec& spec, const counts::Counts& from, const counts::Counts& to) {
  const auto grown = [&](Event event) { return growth(from[event], to[event]); };
  uint64_t events = grown(spec.event);
  spec.others.added.for_each([&](Event event) { events += grown(event); });
  spec.others.subtracted.for_each([&](Event event) { events -= grown(event); });
  if (spec.outcome == Outcome::Any) return events;
  const uint64_t not_taken = grown(Event::Branches) - grown(Event::TakenBranches);
  return spec.outcome == Outcome::NotTaken ? not_taken : events - not_taken;
}

bool samples(const Counter& counter) {
  return counter.spec.period != 0 && counter.spec.source != Source::Nothing;
}

// An overflow only arms a precise counter. It acts on the event after.
int64_t events_until_action(const Counter& counter) { return counter.left + (counter.spec.precise ? 1 : 0); }

}  // namespace

Pmu::Pmu(const Options& options) : options_(options) {
  if (options_.bug != Bug::FreezeUndercount) return;
  options_.freeze = Freeze::OnOverflow;
  if (options_.skid == 0) options_.skid = kSkidOfFreezeBug;
}

void Pmu::append_leader(Counter& leader) {
  Counter** link = &first_;
  while (*link != nullptr) link = &(*link)->next_leader;
  *link = leader.leader = &leader;
  leader.next_leader = nullptr;
}

void Pmu::unlink_leader(const Counter& leader) {
  Counter** link = &first_;
  while (*link != &leader) link = &(*link)->next_leader;
  *link = leader.next_leader;
}

void Pmu::add(Counter& counter, Counter* leader) {
  if (options_.bug == Bug::PebsStorm && counter.spec.precise && counter.spec.period == 0)
    counter.spec.period = kStormPeriod;
  restart_period(counter, counter.spec.period);
  if (leader == nullptr) return append_leader(counter);
  Counter* last = leader;
  while (last->next_member != nullptr) last = last->next_member;
  last->next_member = &counter;
  counter.leader = leader;
}

void Pmu::remove(Counter& counter) {
  if (counter.leader == &counter) {
    unlink_leader(counter);
    for (Counter* member = counter.next_member; member != nullptr;
         member = std::exchange(member->next_member, nullptr)) {
      append_leader(*member);
    }
  } else {
    Counter* before = counter.leader;
    while (before->next_member != &counter) before = before->next_member;
    before->next_member = counter.next_member;
  }
  counter.active = counter.timed = false;
  counter.leader = counter.next_member = counter.next_leader = nullptr;
  // Nobody tells an empty PMU how far its thread has come, so it must not wait for anything.
  if (!empty()) return;
  interrupt_at_.reset();
  turn_ends_at_.reset();
}

void Pmu::enable(Counter& counter) {
  if (counter.enabled && !counter.failed) return;
  counter.enabled = true;
  counter.failed = false;
  // Linux 4.11 asked the event and not its leader, and a sibling is never marked as pinned.
  pinned_need_placing_ |=
      options_.bug == Bug::PinnedGroup ? counter.spec.pinned : counter.leader->spec.pinned;
}

void Pmu::disable(Counter& counter) {
  counter.enabled = counter.active = counter.timed = false;
  if (counter.leader != &counter) return;
  for (Counter* member = counter.next_member; member != nullptr; member = member->next_member) {
    member->active = member->timed = false;
  }
}

void Pmu::restart_period(Counter& counter, uint64_t period) {
  counter.spec.period = period;
  counter.left = static_cast<int64_t>(std::min<uint64_t>(period, INT64_MAX - 1));
}

void Pmu::change_period(Counter& counter, uint64_t period) {
  counter.left = std::max<int64_t>(counter.left + static_cast<int64_t>(period - counter.spec.period), 1);
  counter.spec.period = period;
}

Totals Pmu::project(const Counter& counter, const Reading& now) const {
  Totals totals = counter.totals;
  const uint64_t instructions = growth(retired(), now.counts[Event::Instructions]);
  const uint64_t cpu_time = growth(seen_.cpu_time, now.cpu_time);
  // Scaled counts repeat only if time does, so with few counters an instruction takes a nanosecond.
  const bool modelled = options_.counters != Options::kUnlimited;
  const uint64_t time = modelled ? instructions : std::max<uint64_t>(cpu_time, instructions != 0 ? 1 : 0);
  if (counter.timed) totals.time_enabled += time;
  if (!counter.active) return totals;
  totals.time_running += time;
  const CounterSpec& spec = counter.spec;
  const bool frozen = interrupt_at_ && options_.freeze == Freeze::OnOverflow && !spec.no_freeze;
  if (spec.source == Source::CpuTime) totals.count += cpu_time;
  if (spec.source == Source::Waits) totals.count += growth(seen_.waits, now.waits);
  if (spec.source == Source::Hardware && !frozen)
    totals.count += events_between(spec, seen_.counts, now.counts);
  return totals;
}

void Pmu::count(const Reading& now) {
  for_each([&](Counter& counter) {
    const Totals before = std::exchange(counter.totals, project(counter, now));
    counter.left -= static_cast<int64_t>(counter.totals.count - before.count);
  });
  // Another thread's reading of a running one can be a block ahead.
  for (uint8_t index = 0; index < counts::kEventCount; index++) {
    seen_.counts[Event{index}] = std::max(seen_.counts[Event{index}], now.counts[Event{index}]);
  }
  seen_.cpu_time = std::max(seen_.cpu_time, now.cpu_time);
  seen_.waits = std::max(seen_.waits, now.waits);
  pinned_need_placing_ |= std::exchange(seen_.cpu, now.cpu) != now.cpu;
}

void Pmu::request_interrupt(Counter& counter) {
  counter.interrupting = true;
  if (!interrupt_at_) interrupt_at_ = retired() + options_.skid;
}

void Pmu::overflow(Counter& counter, Listener& listener) {
  counter.left += static_cast<int64_t>(counter.spec.period);
  if (counter.spec.source != Source::Hardware) return listener.interrupt(counter, 1);
  if (counter.spec.precise) {
    listener.write_pebs_record(counter);
    if (++counter.pebs_records >= options_.pebs_threshold) request_interrupt(counter);
    return;
  }
  // Hardware has one overflow bit for each counter. Without skid, no overflow finds it still set.
  counter.overflows = options_.skid == 0 ? counter.overflows + 1 : 1;
  request_interrupt(counter);
}

void Pmu::react(Listener& listener, bool hurry) {
  for_each([&](Counter& counter) {
    while (counter.active && samples(counter) && events_until_action(counter) <= 0)
      overflow(counter, listener);
  });
  if (!hurry && (!interrupt_at_ || retired() < *interrupt_at_)) return;
  interrupt_at_.reset();
  for_each([&](Counter& counter) {
    if (!std::exchange(counter.interrupting, false) && !(hurry && counter.pebs_records != 0)) return;
    listener.interrupt(counter, std::exchange(counter.overflows, 0) + std::exchange(counter.pebs_records, 0));
  });
}

struct Pmu::Capacity {
  uint32_t total;
  uint32_t used = 0;
  bool closed = false;

  bool take(uint32_t wanted, bool exclusive) {
    if (wanted == 0) return true;
    if (closed || wanted > total - used || (exclusive && used != 0)) return false;
    used += wanted;
    closed = exclusive;
    return true;
  }
};

bool Pmu::place(Counter& leader, Capacity& capacity) const {
  // The pinned groups stay as they are unless something has asked for them.
  const bool keeps = leader.spec.pinned && !pinned_need_placing_;
  const bool wanted = leader.enabled && !leader.failed;
  const bool here = leader.spec.cpu < 0 || leader.spec.cpu == seen_.cpu;
  const auto runs = [&](const Counter& member) {
    return keeps ? member.active : wanted && here && member.enabled;
  };
  uint32_t needed = 0;
  for (const Counter* member = &leader; member != nullptr; member = member->next_member) {
    if (runs(*member) && member->spec.source == Source::Hardware) needed++;
  }
  const bool fits = capacity.take(needed, leader.spec.exclusive);
  if (!fits && leader.spec.pinned) leader.failed = true;
  for (Counter* member = &leader; member != nullptr; member = member->next_member) {
    member->active = fits && runs(*member);
    member->timed = wanted && !leader.failed && member->enabled;
  }
  return fits;
}

// The first flexible group that holds counters goes to the back.
void Pmu::rotate() {
  Counter* holder = nullptr;
  for_each([&](Counter& counter) {
    const bool holds =
        counter.active && counter.spec.source == Source::Hardware && !counter.leader->spec.pinned;
    if (holder == nullptr && holds) holder = counter.leader;
  });
  for (Counter* leader = first_; leader != nullptr && holder == nullptr; leader = leader->next_leader) {
    if (leader->timed && !leader->active && !leader->spec.pinned) holder = leader;
  }
  if (holder == nullptr) return;
  unlink_leader(*holder);
  append_leader(*holder);
}

void Pmu::schedule() {
  if (turn_ends_at_ && retired() >= *turn_ends_at_) {
    turn_ends_at_.reset();
    rotate();
  }
  Capacity capacity{options_.counters};
  for (Counter* leader = first_; leader != nullptr; leader = leader->next_leader) {
    if (leader->spec.pinned) place(*leader, capacity);
  }
  pinned_need_placing_ = false;
  bool crowded = false;
  for (Counter* leader = first_; leader != nullptr; leader = leader->next_leader) {
    // No group overtakes one that does not fit, or a large one would never run.
    if (!leader->spec.pinned && !place(*leader, capacity)) crowded = capacity.closed = true;
  }
  if (!crowded) {
    turn_ends_at_.reset();
  } else if (!turn_ends_at_) {
    turn_ends_at_ = retired() + kTurn;
  }
}

Plan Pmu::plan() const {
  Plan plan;
  if (interrupt_at_) plan.stop_at(Event::Instructions, *interrupt_at_);
  if (turn_ends_at_) plan.stop_at(Event::Instructions, *turn_ends_at_);
  for_each([&](const Counter& counter) {
    if (!counter.active || !samples(counter) || counter.spec.source == Source::Waits) return;
    const auto distance = static_cast<uint64_t>(std::max<int64_t>(events_until_action(counter), 1));
    const CounterSpec& spec = counter.spec;
    if (spec.source == Source::CpuTime) {
      plan.stop_at(Event::Instructions, retired() + std::max(distance / 2, kMinBetweenClockReadings));
    } else {
      // Unless just one event counts, this may fall short, and the next plan has the rest.
      counts::EventSet added = spec.others.added;
      added.add(spec.event);
      const uint64_t share = (distance - 1) / added.size() + 1;
      added.for_each([&](Event event) { plan.stop_at(event, seen_.counts[event] + share, spec.precise); });
    }
  });
  return plan;
}

}  // namespace skidless::pmu
