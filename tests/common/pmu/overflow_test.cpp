#include <gmock/gmock.h>

#include "common/pmu/property.h"
#include "common/pmu/simulation.h"

namespace skidless::pmu::test {
namespace {

using counts::Event;
using skidless::test::any_between;
using skidless::test::any_flag;
using skidless::test::any_word;
using skidless::test::holds;
using testing::ElementsAre;
using testing::IsEmpty;

Event any_event() { return static_cast<Event>(any_between(0, counts::kBasicEventCount - 1)); }

// As likely to be tiny as to be huge.
uint64_t any_period() { return any_between(1, uint64_t{1} << any_between(0, 40)); }

// The instructions that bring events number first, first + period, and so on.
std::vector<uint64_t> places_of(const Simulation& thread, Event event, uint64_t first, uint64_t period) {
  std::vector<uint64_t> places;
  const uint64_t total = thread.stream.after(thread.retired)[event];
  for (uint64_t count = first; count <= total; count += period)
    places.push_back(thread.stream.reaching(event, count));
  return places;
}

TEST(Overflow, LandsOnTheEventThatCausesItForAnyEventAndPeriod) {
  EXPECT_TRUE(holds([] {
    Simulation thread({}, any_word());
    const Event event = any_event();
    const uint64_t period = any_period();
    thread.run(any_between(0, 500));
    const uint64_t before = thread.stream.after(thread.retired)[event];
    const Counter& counter = thread.start({.event = event, .period = period});
    thread.run(thread.stream.reaching(event, before + 5 * period) - thread.retired);
    RC_ASSERT(thread.samples_of(counter).size() >= 5U);
    RC_ASSERT(thread.samples_of(counter) == places_of(thread, event, before + period, period));
    RC_ASSERT(counter.totals.count == thread.stream.after(thread.retired)[event] - before);
  }));
}

TEST(Overflow, SamplersDoNotDisturbEachOther) {
  EXPECT_TRUE(holds([] {
    Simulation thread({.freeze = static_cast<Freeze>(any_between(0, 2))}, any_word());
    std::vector<const Counter*> counters(any_between(2, 5));
    for (auto& counter : counters)
      counter = &thread.start({.event = any_event(), .period = any_between(1, 150), .precise = any_flag()});
    for (int part = 0; part < 3; part++) {
      thread.run(any_between(0, 150));
      thread.enter_kernel();
    }
    for (const Counter* counter : counters) {
      const CounterSpec& spec = counter->spec;
      RC_ASSERT(thread.samples_of(*counter) ==
                places_of(thread, spec.event, spec.period + (spec.precise ? 1 : 0), spec.period));
    }
    RC_ASSERT(thread.unannounced_pebs_records == 0U);
  }));
}

TEST(Overflow, TheLongestPeriodNeverEnds) {
  Simulation thread;
  thread.start({.event = Event::Cycles, .period = INT64_MAX});
  thread.start({.period = INT64_MAX, .precise = true});
  thread.run(uint64_t{1} << 50);
  EXPECT_THAT(thread.interrupts, IsEmpty());
}

TEST(Overflow, ACountingEventNeedsNoStops) {
  Simulation thread;
  const Counter& counter = thread.start({.event = Event::Loads});
  thread.run(1'000'000'000);
  EXPECT_EQ(thread.updates, 2);
  EXPECT_EQ(counter.totals.count, thread.stream.after(1'000'000'000)[Event::Loads]);
}

TEST(Overflow, DisablingKeepsTheProgress) {
  Simulation thread;
  Counter& counter = thread.start({.period = 100});
  thread.run(70);
  thread.pmu.disable(counter);
  thread.run(1000);
  thread.pmu.enable(counter);
  thread.run(140);
  EXPECT_THAT(thread.samples_of(counter), ElementsAre(1100, 1200));
  EXPECT_EQ(counter.totals.count, 210);
}

TEST(Overflow, APeriodCanBeRestartedOrChanged) {
  Simulation thread;
  Counter& restarted = thread.start({.period = 100});
  Counter& longer = thread.start({.period = 100});
  Counter& overdue = thread.start({.period = 100});
  thread.run(70);
  Pmu::restart_period(restarted, 60);
  Pmu::change_period(longer, 150);
  Pmu::change_period(overdue, 60);
  thread.run(100);
  EXPECT_THAT(thread.samples_of(restarted), ElementsAre(130));
  EXPECT_THAT(thread.samples_of(longer), ElementsAre(150));
  EXPECT_THAT(thread.samples_of(overdue), ElementsAre(71, 131));
}

TEST(Overflow, AHandlerCanStopItsCounter) {
  Simulation thread;
  const Counter& counter = thread.start({.period = 100});
  thread.on_interrupt = [&](Counter& each) { thread.pmu.disable(each); };
  thread.run(1000);
  EXPECT_THAT(thread.samples_of(counter), ElementsAre(100));
  EXPECT_EQ(counter.totals.count, 100);
}

TEST(Overflow, AClockIsNeverEarlyAndLosesNoSample) {
  Simulation thread({.skid = 50, .freeze = Freeze::OnOverflow});
  const Counter& clock = thread.start({.source = CounterSpec::Source::CpuTime, .period = 30'000});
  thread.start({.period = 100});
  thread.run(100'000);
  const std::vector<uint64_t> samples = thread.samples_of(clock);
  EXPECT_EQ(clock.totals.count, 100'000 * Simulation::kNanosecondsPerInstruction);
  ASSERT_EQ(samples.size(), 10);
  for (size_t i = 0; i < samples.size(); i++)
    EXPECT_GE(samples[i] * Simulation::kNanosecondsPerInstruction, (i + 1) * 30'000);
}

TEST(Skid, DelaysEachInterruptAndNotTheNextOverflow) {
  EXPECT_TRUE(holds([] {
    const auto skid = static_cast<uint32_t>(any_between(1, 60));
    Simulation thread({.skid = skid, .freeze = any_flag() ? Freeze::Off : Freeze::OnPmi}, any_word());
    const Event event = any_event();
    const uint64_t period = (skid + 1) * counts::max_per_instruction(event) + any_between(0, 1000);
    const Counter& counter = thread.start({.event = event, .period = period});
    thread.run(thread.stream.reaching(event, 4 * period) + skid);
    std::vector<uint64_t> expected;
    for (uint64_t n = 1; n <= 4; n++) expected.push_back(thread.stream.reaching(event, n * period) + skid);
    RC_ASSERT(thread.samples_of(counter) == expected);
    RC_ASSERT(counter.totals.count == thread.stream.after(thread.retired)[event]);
  }));
}

TEST(Skid, OverflowsWithinItShareTheInterrupt) {
  Simulation thread({.skid = 25});
  const Counter& quick = thread.start({.period = 10});
  const Counter& slow = thread.start({.period = 30});
  thread.run(65);
  EXPECT_THAT(thread.samples_of(quick), ElementsAre(35, 65));
  EXPECT_THAT(thread.samples_of(slow), ElementsAre(35, 65));
}

TEST(Skid, EndsWithTheLastCounter) {
  Simulation thread({.counters = 1, .skid = 50});
  Counter& sampler = thread.start({.period = 100});
  Counter& waiting = thread.start({});
  thread.run(120);
  thread.pmu.remove(sampler);
  thread.pmu.remove(waiting);
  EXPECT_EQ(thread.pmu.plan().next_step(thread.stream.after(2 * Pmu::kTurn)).instructions, UINT64_MAX);
}

TEST(Skid, EndsOnEnteringTheKernel) {
  Simulation thread({.skid = 50});
  const Counter& counter = thread.start({.period = 100});
  thread.run(110);
  thread.enter_kernel();
  thread.run(80);
  EXPECT_THAT(thread.samples_of(counter), ElementsAre(110));
}

TEST(Freeze, OnlyOnOverflowLosesEventsAndThenJustThoseInTheSkid) {
  EXPECT_TRUE(holds([] {
    const Options options{.skid = static_cast<uint32_t>(any_between(0, 40)),
                          .freeze = static_cast<Freeze>(any_between(0, 2))};
    Simulation thread(options, any_word());
    const Event event = any_event();
    const uint64_t period = any_between(41, 300);
    const Counter& sampler = thread.start({.period = period});
    const Counter& plain = thread.start({.event = event});
    const Counter& exempt = thread.start({.event = event, .no_freeze = true});
    const uint64_t frozen = options.freeze == Freeze::OnOverflow ? options.skid : 0;
    thread.run(5 * (period + frozen) + options.skid - frozen);

    uint64_t lost = 0;
    for (const uint64_t at : thread.samples_of(sampler))
      lost += thread.stream.between(event, at - frozen, at);
    const uint64_t total = thread.stream.after(thread.retired)[event];
    RC_ASSERT(thread.interrupts.size() == 5U);
    RC_ASSERT(exempt.totals.count == total);
    RC_ASSERT(plain.totals.count == total - lost);
    RC_ASSERT(plain.totals.time_running == plain.totals.time_enabled);
  }));
}

TEST(Freeze, OnOverflowASampledGroupIsOneSnapshot) {
  Simulation thread({.skid = 30, .freeze = Freeze::OnOverflow});
  Counter& leader = thread.start({.period = 100});
  const Counter& sibling = thread.start({.event = Event::Branches}, &leader);
  thread.run(130);
  EXPECT_THAT(thread.samples_of(leader), ElementsAre(130));
  EXPECT_EQ(leader.totals.count, 100);
  EXPECT_EQ(sibling.totals.count, thread.stream.after(100)[Event::Branches]);
}

TEST(Pebs, TheEventAfterTheOverflowWritesTheRecordWhateverTheSkid) {
  EXPECT_TRUE(holds([] {
    Simulation thread({.skid = static_cast<uint32_t>(any_between(0, 30)),
                       .pebs_threshold = static_cast<uint32_t>(any_between(1, 4))},
                      any_word());
    const Event event = any_event();
    const uint64_t period = any_period();
    const Counter& counter = thread.start({.event = event, .period = period, .precise = true});
    thread.run(thread.stream.reaching(event, 5 * period + 1));
    thread.enter_kernel();
    RC_ASSERT(thread.pebs_records == places_of(thread, event, period + 1, period));
    RC_ASSERT(thread.unannounced_pebs_records == 0U);
    RC_ASSERT(thread.samples_of(counter).size() == thread.pebs_records.size());
  }));
}

TEST(Pebs, TheThresholdRaisesTheInterruptAndTheKernelDrainsTheRest) {
  Simulation thread({.skid = 5, .pebs_threshold = 3});
  const Counter& counter = thread.start({.period = 100, .precise = true});
  thread.run(450);
  EXPECT_THAT(thread.pebs_records, ElementsAre(101, 201, 301, 401));
  EXPECT_THAT(thread.samples_of(counter), ElementsAre(306, 306, 306));
  thread.enter_kernel();
  EXPECT_THAT(thread.samples_of(counter), ElementsAre(306, 306, 306, 450));
}

TEST(Pebs, StaysArmedWhileDisabled) {
  Simulation thread;
  Counter& counter = thread.start({.period = 100, .precise = true});
  thread.run(100);
  thread.pmu.disable(counter);
  thread.run(50);
  thread.pmu.enable(counter);
  thread.run(10);
  EXPECT_THAT(thread.pebs_records, ElementsAre(151));
}

TEST(Plan, NeverStepsPastAStop) {
  EXPECT_TRUE(holds([] {
    const Stream stream(any_word());
    uint64_t at = any_between(0, 500);
    uint64_t first_stop = UINT64_MAX;
    Plan plan;
    for (uint64_t stops = any_between(1, 4); stops != 0; stops--) {
      const Event event = any_event();
      const uint64_t count = stream.after(at)[event] + any_period();
      plan.stop_at(event, count, any_flag());
      first_stop = std::min(first_stop, stream.reaching(event, count));
    }
    while (const uint64_t step = plan.next_step(stream.after(at)).instructions) at += step;
    RC_ASSERT(at == first_stop);
  }));
}

TEST(Plan, LeavesAnEventToABrakeUntilItMustSeeTheInstruction) {
  Plan plan;
  plan.stop_at(Event::Instructions, 5000);
  plan.stop_at(Event::Calls, 10, true);
  const auto brake = [](Event event, uint64_t count, uint64_t) {
    return event == Event::Calls && count == 10;
  };
  counts::Counts now;
  EXPECT_EQ(plan.next_step(now).instructions, 9);
  EXPECT_EQ(plan.next_step(now, brake).instructions, 5000);
  now[Event::Calls] = 9;
  EXPECT_EQ(plan.next_step(now, brake).instructions, 1);
  EXPECT_TRUE(plan.next_step(now, brake).may_write_pebs_record);
}

TEST(Plan, TakesOneStepToACountOfInstructions) {
  Plan plan;
  EXPECT_EQ(plan.next_step({}).instructions, UINT64_MAX);
  plan.stop_at(Event::Instructions, 5000);
  EXPECT_EQ(plan.next_step({}).instructions, 5000);
  EXPECT_FALSE(plan.watches_other_events());
  plan.stop_at(Event::Calls, 9000);
  EXPECT_TRUE(plan.watches_other_events());
}

}  // namespace
}  // namespace skidless::pmu::test
