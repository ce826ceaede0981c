// The numbers are made up, with the kinds of noise that hardware has.
#include <gmock/gmock.h>

#include <map>

#include "frontend/doctor/probes.h"

namespace skidless::doctor {
namespace {

using testing::HasSubstr;
using testing::Not;

uint64_t figure(const Finding& finding, const std::string& name) {
  return std::map(finding.figures.begin(), finding.figures.end()).at(name);
}

AccessTrial refused(int error, int paranoid = 2) {
  return {.obstacle = Obstacle{.what = "It failed.", .error = error}, .paranoid = paranoid};
}

TEST(AccessVerdict, TellsAbsentFromForbiddenFromUnusable) {
  for (const int error : {ENOENT, ENODEV, EOPNOTSUPP, ENOSYS})
    EXPECT_EQ(access_of(refused(error)), Access::Absent);
  for (const int error : {EACCES, EPERM}) EXPECT_EQ(access_of(refused(error)), Access::Forbidden);
  for (const int error : {EBUSY, EMFILE, 0}) EXPECT_EQ(access_of(refused(error)), Access::Unusable);
  EXPECT_EQ(access_of({.retired = 70'000, .counted = 0}), Access::Unusable);
  EXPECT_EQ(access_of({.retired = 70'000, .counted = 70'021}), Access::Present);
}

TEST(AccessVerdict, BlamesTheSysctlOnlyIfItIsTooHigh) {
  EXPECT_THAT(judge(refused(EACCES, 3)).evidence, HasSubstr("perf_event_paranoid is 3"));
  EXPECT_THAT(judge(refused(EACCES, 2)).evidence, Not(HasSubstr("perf_event_paranoid")));
}

constexpr GroupAdvance kInStep{140'061, 140'063};
constexpr GroupAdvance kStuck{140'061, 0};
// A context switch has put the sibling back partway through.
constexpr GroupAdvance kHealed{140'064, 96'310};

Verdict after_reenabling(const std::vector<GroupAdvance>& trials) {
  return judge(PinnedGroupTrials{std::vector(trials.size(), kInStep), trials}).verdict;
}

TEST(PinnedGroupVerdict, NoiseIsNoRegression) {
  EXPECT_EQ(after_reenabling({kInStep, {140'070, 140'061}, {140'061, 140'061}}), Verdict::Ok);
}

TEST(PinnedGroupVerdict, ContextSwitchesDoNotHideIt) {
  EXPECT_EQ(after_reenabling({kStuck, kInStep, kHealed, kInStep, kStuck}), Verdict::Affected);
}

TEST(PinnedGroupVerdict, OneOddTrialProvesNothing) {
  EXPECT_EQ(after_reenabling({kInStep, kStuck, kInStep}), Verdict::Unavailable);
  EXPECT_EQ(after_reenabling({kInStep, {0, 0}, kInStep}), Verdict::Unavailable);
}

TEST(PinnedGroupVerdict, ASiblingThatNeverCountsIsAnotherFault) {
  EXPECT_EQ(judge(PinnedGroupTrials{{kStuck, kStuck}, {kStuck, kStuck}}).verdict, Verdict::Unavailable);
}

TEST(PebsStormVerdict, NeedsThePeriodToMakeTheDifference) {
  EXPECT_EQ(judge(PreciseOpens{0, EINVAL}).verdict, Verdict::Ok);
  EXPECT_EQ(judge(PreciseOpens{0, 0}).verdict, Verdict::Affected);
  EXPECT_EQ(judge(PreciseOpens{EOPNOTSUPP, EOPNOTSUPP}).verdict, Verdict::Unavailable);
  EXPECT_EQ(judge(PreciseOpens{EINVAL, EINVAL}).verdict, Verdict::Unavailable);
  EXPECT_EQ(judge(PreciseOpens{0, EMFILE}).verdict, Verdict::Unavailable);
}

constexpr uint64_t kAlone = 8'571'426;

FreezeTrials losing(const std::vector<int>& at_few, const std::vector<int>& at_many) {
  FreezeTrials trials{.event = "branches",
                      .alone = {kAlone + 2, kAlone, kAlone + 7, kAlone + 1, kAlone + 900}};
  for (const int lost : at_few) trials.few_overflows.push_back({kAlone - lost, 9});
  for (const int lost : at_many) trials.many_overflows.push_back({kAlone - lost, 99});
  return trials;
}

TEST(FreezeVerdict, InterruptsThatAddBranchesAreNoRegression) {
  EXPECT_EQ(judge(losing({-9, -11, -10}, {-99, -104, -101})).verdict, Verdict::Ok);
}

TEST(FreezeVerdict, NeitherNoiseNorOneBadRunIsARegression) {
  EXPECT_EQ(judge(losing({0, 1, -1}, {2, 1, 5000})).verdict, Verdict::Ok);
}

TEST(FreezeVerdict, ALossThatGrowsWithTheOverflowsIsFreezing) {
  const Finding finding = judge(losing({170, 188, 161}, {1905, 1811, 1860}));
  EXPECT_EQ(finding.verdict, Verdict::Affected);
  EXPECT_EQ(figure(finding, "lost"), 1860);
  EXPECT_EQ(judge(losing({4, 0, 4}, {42, 0, 43})).verdict, Verdict::Affected);
}

TEST(FreezeVerdict, AConstantLossIsNot) {
  EXPECT_EQ(judge(losing({500, 501, 499}, {500, 502, 501})).verdict, Verdict::Unavailable);
}

TEST(FreezeVerdict, NeedsOverflows) {
  EXPECT_EQ(judge(FreezeTrials{"branches", {kAlone}, {{kAlone, 0}}, {{kAlone, 0}}}).verdict,
            Verdict::Unavailable);
}

TEST(RepeatabilityVerdict, AnyDifferenceIsAWarning) {
  const RepeatedCounts steady{"conditional-branches", {3000, 3000, 3000}};
  const RepeatedCounts noisy{"instructions", {7012, 7015, 7011}};
  EXPECT_EQ(judge(std::vector{steady}).verdict, Verdict::Ok);
  const Finding finding = judge(std::vector{noisy, steady});
  EXPECT_EQ(finding.verdict, Verdict::Warning);
  EXPECT_EQ(figure(finding, "instructions_spread"), 4);
  EXPECT_EQ(figure(finding, "conditional_branches_spread"), 0);
}

TEST(SkidVerdict, GivesTheDistributionOfTheInterruptsThatCame) {
  SkidTrials trials{.loop = 380'000, .trials = {{200'000, std::nullopt, 380'000}}};
  for (uint64_t skid = 119; skid >= 100; skid--) trials.trials.push_back({200'000, 200'000 + skid, 380'001});
  const Finding finding = judge(trials);
  EXPECT_EQ(finding.verdict, Verdict::Ok);
  using Figures = decltype(finding.figures);
  EXPECT_EQ(
      finding.figures,
      (Figures{
          {"overflows", 21}, {"interrupts", 20}, {"min", 100}, {"median", 110}, {"p90", 118}, {"max", 119}}));
}

TEST(SkidVerdict, FindsTheSkidOfAFrozenCounter) {
  EXPECT_EQ(figure(judge(SkidTrials{380'000, {{200'000, 200'000, 379'960}}}), "median"), 40);
}

TEST(SkidVerdict, GivesNoFigureForInterruptsThatOutlastTheLoop) {
  for (const auto sample : {std::optional<uint64_t>(), std::optional<uint64_t>(380'000)}) {
    const Finding finding = judge(SkidTrials{380'000, {{200'000, sample, 380'000}}});
    EXPECT_EQ(finding.verdict, Verdict::Warning);
    EXPECT_TRUE(finding.figures.empty());
  }
}

TEST(OverflowCostVerdict, ComparesTheLeastDisturbedRuns) {
  const Finding finding = judge(TimedRuns{{{2'900'000}, {2'000'000}}, {{2'250'000, 50}, {9'000'000, 50}}});
  EXPECT_EQ(figure(finding, "nanoseconds"), 5000);
  EXPECT_THAT(finding.remedy, HasSubstr("at most 2000 samples"));
}

TEST(OverflowCostVerdict, NeverGoesBelowZeroOrDividesByIt) {
  EXPECT_EQ(figure(judge(TimedRuns{{{2'000'000}}, {{1'990'000, 50}}}), "nanoseconds"), 0);
  EXPECT_EQ(judge(TimedRuns{{{2'000'000}}, {{2'100'000, 0}}}).verdict, Verdict::Unavailable);
}

TEST(RrVerdict, NeedsEveryOneOfItsConditions) {
  const auto with = [](void (*change)(RrFacts&)) {
    RrFacts facts{.conditional_spread = 0, .freezing = Verdict::Ok, .interrupts = Verdict::Ok, .skid = 60};
    change(facts);
    return judge(facts).verdict;
  };
  EXPECT_EQ(with([](RrFacts&) {}), Verdict::Ok);
  EXPECT_EQ(with([](RrFacts& facts) { facts.hazards.counts_in_smm = true; }), Verdict::Ok);
  EXPECT_EQ(with([](RrFacts& facts) { facts.conditional_spread.reset(); }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.conditional_spread = 1; }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.freezing = Verdict::Affected; }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.interrupts = Verdict::Warning; }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.skid = 10'001; }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.hazards.speculates_on_locks = true; }), Verdict::Warning);
  EXPECT_EQ(with([](RrFacts& facts) { facts.freezing = Verdict::Unavailable; }), Verdict::Unavailable);
}

}  // namespace
}  // namespace skidless::doctor
