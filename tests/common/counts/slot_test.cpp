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
  slot.set_counter(-100, std::nullopt);
  EXPECT_EQ(slot.retired().raw, 500U);
  slot.counter += 130;
  EXPECT_EQ(slot.retired().raw, 630U);
  slot.set_counter(0, std::nullopt);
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

TEST(Slot, DerivesTakenBranches) {
  Slot slot{};
  tally(slot, Tally::Branch, 1000, 1);
  tally(slot, Tally::FallThrough, 4);
  EXPECT_EQ(slot.counts()[Event::TakenBranches], 996U);
}

// Whole budgets of nothing but branches, each ended by an interrupt, and with a change of what is packed.
TEST(Slot, APackedTallyOutgrowsItsField) {
  constexpr uint64_t kRun = Slot::kMaxBudget + 100;
  Slot slot{};
  Counts expected;
  for (int round = 0; round < 60; round++) {
    const bool packs_loads = round % 20 >= 15;
    slot.set_counter(-static_cast<int64_t>(Slot::kMaxBudget), packs_loads ? Tally::Load : Tally::Branch);
    EXPECT_LT(static_cast<int64_t>(slot.counter), 0);
    slot.counter &= slot.counting_bits();
    EXPECT_EQ(slot.counter >> 48, 0U);
    slot.counter += kRun * ((1 << Slot::kCounterBits) + 1);
    expected[Event::Instructions] += kRun;
    expected[packs_loads ? Event::Loads : Event::Branches] += kRun;
    expected[Event::TakenBranches] = expected[Event::Branches];
    ASSERT_EQ(slot.counts(), expected) << "in round " << round;
  }
  slot.set_counter(0, std::nullopt);
  EXPECT_EQ(slot.counts(), expected);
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
  EXPECT_TRUE(tallies_for(events).has(Tally::Branch));
  EXPECT_TRUE(tallies_for(events).has(Tally::FallThrough));
  EXPECT_FALSE(tallies_for(events).has(Tally::Load));
}

}  // namespace
}  // namespace skidless::counts
