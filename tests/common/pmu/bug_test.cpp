// Each scenario runs under every bug, and only its own may change the outcome.
#include <gmock/gmock.h>

#include "common/pmu/simulation.h"

namespace skidless::pmu::test {
namespace {

using counts::Event;

constexpr Bug kBugs[] = {Bug::None, Bug::PinnedGroup, Bug::PebsStorm, Bug::FreezeUndercount};

// The sibling misses 1000 instructions if it has to wait for `reschedule`.
uint64_t missed_by_sibling(Bug bug, bool pinned,
                           const std::function<void(Simulation&, Counter&)>& reschedule) {
  Simulation thread({.bug = bug});
  Counter& leader = thread.start({.pinned = pinned});
  Counter& sibling = thread.start({}, &leader);
  thread.run(10);
  thread.pmu.disable(sibling);
  thread.pmu.enable(sibling);
  thread.run(1000);
  reschedule(thread, leader);
  thread.run(200);
  return leader.totals.count - sibling.totals.count;
}

TEST(Bugs, ASiblingOfAPinnedLeaderStaysOffUntilTheGroupIsRescheduled) {
  const auto migrate = [](Simulation& thread, Counter&) { thread.migrate(1); };
  const auto toggle = [](Simulation& thread, Counter& leader) {
    thread.pmu.disable(leader);
    thread.pmu.enable(leader);
  };
  const auto start_flexible = [](Simulation& thread, Counter&) { thread.start({}); };
  for (const Bug bug : kBugs) {
    const bool affected = bug == Bug::PinnedGroup;
    EXPECT_EQ(missed_by_sibling(bug, true, migrate), affected ? 1000 : 0);
    EXPECT_EQ(missed_by_sibling(bug, true, toggle), affected ? 1000 : 0);
    EXPECT_EQ(missed_by_sibling(bug, true, start_flexible), affected ? 1200 : 0);
    EXPECT_EQ(missed_by_sibling(bug, false, start_flexible), 0);
  }
}

TEST(Bugs, OneShotOverflowsOfAPinnedGroupGoMissing) {
  for (const Bug bug : {Bug::None, Bug::PinnedGroup}) {
    Simulation thread({.bug = bug});
    Counter& leader = thread.start({.period = 1'000'000, .pinned = true});
    const Counter& sibling = thread.start({.period = 2'000'000}, &leader);
    // Apart, as two signal handlers are: the leader's would put the sibling back.
    for (int million = 0; million < 946; million++) {
      const size_t handled = thread.interrupts.size();
      thread.run(1'000'000 - thread.retired % 1'000'000);
      for (size_t i = handled; i < thread.interrupts.size(); i++) {
        Counter& spent = thread.interrupts[i].counter == &leader ? leader : *leader.next_member;
        thread.pmu.disable(spent);
        thread.pmu.enable(spent);
        thread.run(10);
      }
    }
    EXPECT_EQ(thread.samples_of(leader).size(), 946);
    if (bug == Bug::None) {
      EXPECT_EQ(thread.samples_of(sibling).size(), 473);
    } else {
      // Each of its overflows costs it the wait for the leader's next.
      EXPECT_LT(thread.samples_of(sibling).size(), 473);
      EXPECT_EQ(thread.samples_of(sibling).size(), sibling.totals.count / 2'000'000);
    }
  }
}

TEST(Bugs, APreciseCountingEventStorms) {
  for (const Bug bug : kBugs) {
    Simulation thread({.bug = bug});
    const Counter& precise = thread.start({.precise = true});
    const Counter& plain = thread.start({});
    thread.run(256 * 100 + 1);
    EXPECT_EQ(thread.samples_of(precise).size(), bug == Bug::PebsStorm ? 100 : 0);
    EXPECT_THAT(thread.samples_of(plain), testing::IsEmpty());
  }
}

TEST(Bugs, ASamplerTakesBranchesFromOtherEvents) {
  for (const Bug bug : kBugs) {
    for (const uint32_t skid : {0, 100}) {
      Simulation thread({.skid = skid, .bug = bug});
      const Counter& branches = thread.start({.event = Event::ConditionalBranches});
      const Counter& sampler = thread.start({.period = 1000});
      thread.run(1500);
      const uint64_t interrupt = thread.samples_of(sampler).at(0);
      const uint64_t lost = thread.stream.after(1500)[Event::ConditionalBranches] - branches.totals.count;
      EXPECT_EQ(lost != 0, bug == Bug::FreezeUndercount);
      if (lost == 0) continue;
      EXPECT_EQ(lost, thread.stream.between(Event::ConditionalBranches, 1000, interrupt));
    }
  }
}

}  // namespace
}  // namespace skidless::pmu::test
