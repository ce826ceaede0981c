#include <gmock/gmock.h>

#include "common/pmu/property.h"
#include "common/pmu/simulation.h"

namespace skidless::pmu::test {
namespace {

using counts::Event;
using skidless::test::any_between;
using skidless::test::any_flag;
using skidless::test::holds;
using Source = CounterSpec::Source;

constexpr uint64_t kTurn = Pmu::kTurn;

TEST(Group, CountsOnlyWhileItsLeaderIsEnabled) {
  Simulation thread;
  Counter& leader = thread.add({});
  Counter& sibling = thread.start({}, &leader);
  thread.run(1);
  thread.pmu.enable(leader);
  thread.run(20);
  thread.pmu.disable(sibling);
  thread.run(300);
  thread.pmu.enable(sibling);
  thread.pmu.disable(leader);
  thread.run(4000);
  EXPECT_EQ(leader.totals.count, 320);
  EXPECT_EQ(sibling.totals, (Totals{20, 20 * Simulation::kNanosecondsPerInstruction,
                                    20 * Simulation::kNanosecondsPerInstruction}));
}

TEST(Group, SiblingsOutliveTheirLeaderAsLoneEvents) {
  Simulation thread;
  Counter& leader = thread.add({});
  Counter& first = thread.start({}, &leader);
  Counter& removed = thread.start({}, &leader);
  Counter& last = thread.start({}, &leader);
  thread.pmu.remove(removed);
  thread.pmu.remove(leader);
  thread.run(10);
  thread.pmu.remove(first);
  thread.run(5);
  EXPECT_EQ(first.totals.count, 10);
  EXPECT_EQ(removed.totals.count, 0);
  EXPECT_EQ(last.totals.count, 15);
  thread.pmu.remove(last);
  EXPECT_TRUE(thread.pmu.empty());
}

TEST(Scheduling, PinnedGoesBeforeFlexible) {
  Simulation thread({.counters = 1});
  const Counter& flexible = thread.start({});
  thread.run(100);
  const Counter& pinned = thread.start({.pinned = true});
  thread.run(5 * kTurn);
  EXPECT_EQ(pinned.totals, (Totals{5 * kTurn, 5 * kTurn, 5 * kTurn}));
  EXPECT_EQ(flexible.totals, (Totals{100, 100 + 5 * kTurn, 100}));
}

TEST(Scheduling, APinnedGroupThatDoesNotFitFailsUntilEnabledAgain) {
  Simulation thread({.counters = 1});
  Counter& first = thread.start({.pinned = true});
  Counter& second = thread.start({.pinned = true});
  thread.run(10);
  thread.pmu.disable(first);
  thread.run(10);
  EXPECT_TRUE(second.failed);
  EXPECT_EQ(second.totals, Totals{});
  thread.pmu.enable(second);
  thread.run(7);
  EXPECT_FALSE(second.failed);
  EXPECT_EQ(second.totals.count, 7);
}

TEST(Scheduling, AnExclusiveGroupTakesTurnsEvenWithCountersToSpare) {
  Simulation thread({.counters = 8});
  const Counter& exclusive = thread.start({.exclusive = true});
  const Counter& other = thread.start({});
  const Counter& clock = thread.start({.source = Source::CpuTime});
  thread.run(4 * kTurn);
  EXPECT_EQ(exclusive.totals.count, 2 * kTurn);
  EXPECT_EQ(other.totals.count, 2 * kTurn);
  EXPECT_EQ(clock.totals.time_running, 4 * kTurn);
}

TEST(Scheduling, RotationIsFairAndScalingGivesBackTheCount) {
  EXPECT_TRUE(holds([] {
    const auto counters = static_cast<uint32_t>(any_between(1, 4));
    Simulation thread({.counters = counters});
    std::vector<const Counter*> events(counters + any_between(1, 5));
    for (auto& event : events) event = &thread.start({});
    const uint64_t rounds = any_between(1, 3);
    // Stops that the program makes for its own reasons must not move the turns.
    thread.run(any_between(0, kTurn * 2));
    thread.run(rounds * events.size() * kTurn - thread.retired);
    const uint64_t share = rounds * counters * kTurn;
    for (const Counter* event : events) RC_ASSERT(event->totals == (Totals{share, thread.retired, share}));
  }));
}

TEST(Scheduling, NoGroupThatCouldRunStarves) {
  EXPECT_TRUE(holds([] {
    const auto counters = static_cast<uint32_t>(any_between(1, 4));
    Simulation thread({.counters = counters});
    std::vector<const Counter*> leaders(any_between(2, 7));
    std::vector<uint64_t> sizes;
    for (auto& each : leaders) {
      Counter& leader =
          thread.start({.cpu = static_cast<int>(any_between(0, 2)) - 1, .exclusive = any_between(0, 3) == 0});
      sizes.push_back(any_between(1, counters + 1));
      for (uint64_t member = 1; member < sizes.back(); member++)
        thread.start({.cpu = leader.spec.cpu}, &leader);
      each = &leader;
    }
    thread.run(2 * leaders.size() * kTurn);
    for (size_t i = 0; i < leaders.size(); i++) {
      RC_ASSERT((leaders[i]->totals.count != 0) == (sizes[i] <= counters && leaders[i]->spec.cpu != 1));
    }
  }));
}

void change_something(Simulation& thread, std::vector<Counter*>& counters) {
  const uint64_t action = counters.empty() ? 0 : any_between(0, 5);
  if (action == 0) {
    counters.push_back(&thread.start({.cpu = static_cast<int>(any_between(0, 2)) - 1,
                                      .pinned = any_flag(),
                                      .exclusive = any_between(0, 5) == 0}));
    return;
  }
  Counter& chosen = *counters[any_between(0, counters.size() - 1)];
  if (action == 1) counters.push_back(&thread.start({.cpu = chosen.spec.cpu}, chosen.leader));
  if (action == 2) thread.pmu.enable(chosen);
  if (action == 3) thread.pmu.disable(chosen);
  if (action == 4) thread.migrate(static_cast<int>(any_between(0, 1)));
  if (action == 5) {
    thread.pmu.remove(chosen);
    std::erase(counters, &chosen);
  }
}

void check_placement(const Simulation& thread, const std::vector<Counter*>& counters, uint32_t capacity) {
  const auto active = static_cast<uint32_t>(std::ranges::count(counters, true, &Counter::active));
  RC_ASSERT(active <= capacity);
  for (const Counter* counter : counters) {
    const Counter& leader = *counter->leader;
    const bool here = leader.spec.cpu < 0 || leader.spec.cpu == thread.pmu.last_reading().cpu;
    const bool may_run = leader.enabled && here && !leader.failed;
    RC_ASSERT(counter->active == (leader.active && counter->enabled));
    if (leader.spec.pinned || leader.active) RC_ASSERT(leader.active == may_run);
    RC_ASSERT(counter->totals.count == counter->totals.time_running);
    RC_ASSERT(counter->totals.time_running <= counter->totals.time_enabled);
    if (!leader.active || !leader.spec.exclusive) continue;
    for (const Counter* other : counters) RC_ASSERT(!other->active || other->leader == &leader);
  }
}

TEST(Scheduling, KeepsItsRulesThroughAnyChanges) {
  EXPECT_TRUE(holds([] {
    const auto capacity = static_cast<uint32_t>(any_between(1, 4));
    Simulation thread({.counters = capacity});
    std::vector<Counter*> counters;
    for (int step = 0; step < 25; step++) {
      change_something(thread, counters);
      thread.run(any_between(0, kTurn));
      check_placement(thread, counters, capacity);
    }
  }));
}

TEST(Scheduling, AMultiplexedSamplerOverflowsByItsOwnCount) {
  Simulation thread({.counters = 1});
  const Counter& sampler = thread.start({.period = kTurn * 3 / 4});
  thread.start({});
  thread.run(4 * kTurn);
  EXPECT_THAT(thread.samples_of(sampler), testing::ElementsAre(kTurn * 3 / 4, kTurn * 5 / 2));
}

TEST(PerCpuCounters, ShareOutEveryEventExactlyOnce) {
  for (const bool pinned : {false, true}) {
    Simulation thread;
    const Counter& on_0 = thread.start({.cpu = 0, .pinned = pinned});
    const Counter& on_1 = thread.start({.cpu = 1, .pinned = pinned});
    thread.run(1);
    thread.migrate(1);
    thread.run(20);
    thread.migrate(0);
    thread.run(300);
    EXPECT_EQ(on_0.totals.count, 301);
    EXPECT_EQ(on_1.totals.count, 20);
    EXPECT_EQ(on_1.totals.time_enabled, on_0.totals.time_running + on_1.totals.time_running);
  }
}

TEST(Readings, OneThatRanAheadIsNotCountedTwice) {
  Simulation thread;
  const Counter& counter = thread.start({.event = Event::Branches});
  thread.run(100);
  const Reading ahead{thread.stream.after(120)};
  EXPECT_EQ(thread.pmu.project(counter, ahead).count, ahead.counts[Event::Branches]);
  thread.pmu.count(ahead);
  thread.run(100);
  EXPECT_EQ(counter.totals.count, thread.stream.after(200)[Event::Branches]);
}

TEST(Readings, TimeMovesEvenIfTheClockHasNot) {
  Simulation thread;
  const Counter& counter = thread.start({});
  thread.run(0);
  const Totals totals = thread.pmu.project(counter, {.counts = thread.stream.after(5), .cpu_time = 0});
  EXPECT_GT(totals.time_running, 0);
  EXPECT_EQ(totals.time_running, totals.time_enabled);
}

}  // namespace
}  // namespace skidless::pmu::test
