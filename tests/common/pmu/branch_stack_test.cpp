#include "common/pmu/branch_stack.h"

#include <gmock/gmock.h>

#include <random>

#include "common/pmu/property.h"

namespace skidless::pmu {
namespace {

using counts::BranchKind;
using counts::TakenBranch;
using skidless::test::any_between;
using skidless::test::any_word;
using skidless::test::holds;
using testing::ElementsAre;

TakenBranch call_at(uint64_t address) { return {{address}, {0x9000'0000}, BranchKind::Call, 5}; }
TakenBranch return_to(const TakenBranch& call) {
  return {{0x9000'0010}, call.from + call.length, BranchKind::Return, 1};
}

std::vector<TakenBranch> newest(const std::vector<TakenBranch>& all) {
  std::vector<TakenBranch> result(all.rbegin(), all.rend());
  result.resize(std::min(result.size(), BranchStack::kDepth));
  return result;
}

TEST(BranchStack, HoldsTheLatestThatPassTheFilter) {
  EXPECT_TRUE(holds([] {
    const BranchFilter filter{.kinds = {static_cast<uint32_t>(any_between(0, 63))}};
    BranchStack stack(filter);
    std::mt19937_64 random(any_word());
    std::vector<TakenBranch> passed;
    for (uint64_t left = any_between(0, 1500); left != 0; left--) {
      const TakenBranch branch{{left}, {random()}, static_cast<BranchKind>(random() % 6), 2};
      stack.record(branch);
      if (filter.kinds.has(branch.kind)) passed.push_back(branch);
    }
    RC_ASSERT(stack.latest() == newest(passed));
  }));
}

TEST(BranchStack, AsACallStackItHoldsTheOpenCalls) {
  EXPECT_TRUE(holds([] {
    BranchStack stack({.call_stack = true});
    std::mt19937_64 random(any_word());
    std::vector<TakenBranch> open;
    for (uint64_t left = any_between(0, 600); left != 0; left--) {
      stack.record({{left}, {random()}, BranchKind::Conditional, 2});
      if (open.empty() || random() % 9 < 5) {
        // Few call sites, so there is recursion.
        stack.record(open.emplace_back(call_at(random() % 4 * 16)));
      } else {
        stack.record(return_to(open.back()));
        open.pop_back();
      }
    }
    RC_ASSERT(stack.latest() == newest(open));
  }));
}

TEST(BranchStack, AReturnPastOpenCallsClosesThem) {
  BranchStack stack({.call_stack = true});
  for (const uint64_t address : {0x10, 0x20, 0x30, 0x40}) stack.record(call_at(address));
  stack.record(return_to(call_at(0x20)));
  EXPECT_THAT(stack.latest(), ElementsAre(call_at(0x10)));
}

TEST(BranchStack, IgnoresAReturnWithoutACallAndACallOfTheNextInstruction) {
  BranchStack stack({.call_stack = true});
  stack.record(call_at(0x10));
  stack.record(return_to(call_at(0x70)));
  stack.record({{0x20}, {0x25}, BranchKind::Call, 5});
  EXPECT_THAT(stack.latest(), ElementsAre(call_at(0x10)));
}

TEST(BranchStack, KeepsTheInnermostCallsOfAVeryDeepStack) {
  BranchStack stack({.call_stack = true});
  std::vector<TakenBranch> open;
  while (open.size() < 20'000) stack.record(open.emplace_back(call_at(open.size() * 16)));
  for (; open.size() > 19'000; open.pop_back()) stack.record(return_to(open.back()));
  EXPECT_EQ(stack.latest(), newest(open));
}

}  // namespace
}  // namespace skidless::pmu
