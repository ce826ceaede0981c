#include "common/counts/slot.h"

#include <gtest/gtest.h>

namespace skidless::counts {
namespace {

void tally(Slot& slot, Tally which, uint64_t amount, size_t stripe = 0) {
  slot.tallies[static_cast<size_t>(which)][stripe] += amount;
}

TEST(Slot, MovingTheCounterKeepsTheCount) {
  Slot slot{};
  slot.add({.instructions = 500});
  slot.set_counter(-100);
  EXPECT_EQ(slot.retired().raw, 500U);
  slot.counter += 130;
  EXPECT_EQ(slot.retired().raw, 630U);
  slot.set_counter(0);
  EXPECT_EQ(slot.retired().raw, 630U);
}

TEST(Slot, TheCountersHighBitsDoNotCount) {
  Slot slot{};
  slot.counter = (uint64_t{1} << Slot::kCounterBits) + 5;
  EXPECT_EQ(slot.retired().raw, 5U);
}

TEST(Slot, TakesBackAChargeMadeToAnotherStripe) {
  Slot slot{};
  slot.counter = 3;
  tally(slot, Tally::Load, 2, Slot::kStripes - 1);
  Charge faulted{.instructions = 1};
  faulted[Tally::Load] = 1;
  slot.add(-faulted);
  EXPECT_EQ(slot.counts()[Event::Instructions], 2U);
  EXPECT_EQ(slot.counts()[Event::Loads], 1U);
}

TEST(Slot, DerivesBranchEventsFromTallies) {
  Slot slot{};
  tally(slot, Tally::Conditional, 10'000);
  tally(slot, Tally::Jump, 1000, 1);
  tally(slot, Tally::Call, 100, 2);
  tally(slot, Tally::Return, 10, 3);
  tally(slot, Tally::FallThrough, 4);
  tally(slot, Tally::FallThroughAndConditional, 2);
  tally(slot, Tally::FallThroughAndCall, 1);
  const Counts counts = slot.counts();
  EXPECT_EQ(counts[Event::Branches], 11'113U);
  EXPECT_EQ(counts[Event::ConditionalBranches], 10'002U);
  EXPECT_EQ(counts[Event::TakenBranches], 11'113U - 7);
  EXPECT_EQ(counts[Event::Calls], 101U);
  EXPECT_EQ(counts[Event::Returns], 10U);
}

TEST(Slot, CutsANameAsTheKernelDoes) {
  Slot slot{};
  slot.set_name("a-name-of-more-than-15");
  EXPECT_STREQ(slot.name.data(), "a-name-of-more-");
  slot.set_name("b");
  EXPECT_STREQ(slot.name.data(), "b");
}

TEST(Tallies, AreKeptOnlyForEventsThatNeedThem) {
  EventSet events;
  events.add(Event::Instructions);
  events.add(Event::Syscalls);
  EXPECT_TRUE(tallies_for(events).empty());
  events.add(Event::TakenBranches);
  for (const Tally branch : kBranchTallies) EXPECT_TRUE(tallies_for(events).has(branch));
  EXPECT_TRUE(tallies_for(events).has(Tally::FallThrough));
  EXPECT_FALSE(tallies_for(events).has(Tally::Load));
}

}  // namespace
}  // namespace skidless::counts
