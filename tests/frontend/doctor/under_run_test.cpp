// The doctor against each PMU that `skidless run` can model.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

struct Visit {
  int exit_status;
  json report;

  const json& finding(const char* name) const { return report.at("findings").at(name); }
  const json& verdict(const char* name) const { return finding(name).at("verdict"); }
};

Outcome doctor_under(const Argv& options, const Argv& arguments = {}) {
  return run(skidless({"run"}) + options + Argv{"--"} + skidless({"doctor"}) + arguments);
}

Visit visit(const Argv& options) {
  const Outcome outcome = doctor_under(options, {"--json"});
  EXPECT_EQ(outcome.err, "");
  return {outcome.exit_status, json::parse(outcome.out)};
}

// With "" for none.
void expect_only(const std::string& bug, const Visit& result) {
  json expected;
  for (const char* probe : {"pinned-group", "pebs-storm", "freeze-undercount"})
    expected[probe] = probe == bug ? "affected" : "ok";
  EXPECT_EQ(result.report.at("probes"), expected) << result.report.dump(2);
  EXPECT_EQ(result.exit_status, bug.empty() ? 0 : 1);
}

void expect_skid(uint64_t skid, const Visit& result) {
  const json& figures = result.finding("skid").at("figures");
  for (const char* name : {"min", "median", "p90", "max"}) EXPECT_EQ(figures.at(name), skid) << name;
  EXPECT_EQ(figures.at("interrupts"), figures.at("overflows"));
}

TEST(DoctorUnderRun, FindsNothingWrongWithTheIdealPmu) {
  for (const char* model : {"auto", "zen3", "skylake"}) {
    SCOPED_TRACE(model);
    const Visit result = visit({"--cpu-model", model});
    EXPECT_EQ(result.report.at("pmu"), "present");
    expect_only("", result);
    expect_skid(0, result);
    for (const json& finding : result.report.at("findings"))
      EXPECT_EQ(finding.at("verdict"), "ok") << finding;
  }
}

TEST(DoctorUnderRun, FindsEachBugAlone) {
  for (const char* bug : {"pinned-group", "pebs-storm", "freeze-undercount"}) {
    SCOPED_TRACE(bug);
    const Visit result = visit({"--bug", bug});
    expect_only(bug, result);
    EXPECT_THAT(result.finding(bug).at("remedy").get<std::string>(), HasSubstr("commit"));
  }
}

TEST(DoctorUnderRun, MeasuresASkidAndDoesNotBlameIt) {
  for (const uint64_t skid : {1, 37, 5000, 250'000}) {
    SCOPED_TRACE(skid);
    const Visit result = visit({"--skid", std::to_string(skid)});
    expect_only("", result);
    expect_skid(skid, result);
    EXPECT_EQ(result.verdict("rr"), skid == 250'000 ? "warning" : "ok");
  }
}

TEST(DoctorUnderRun, FreezingThatLosesNothingIsHarmless) {
  expect_only("", visit({"--freeze", "on-pmi", "--skid", "37"}));
  expect_only("", visit({"--freeze", "on-overflow"}));
}

TEST(DoctorUnderRun, FreezingOverASkidIsTheRegression) {
  for (const uint64_t skid : {1, 37, 250'000}) {
    SCOPED_TRACE(skid);
    const Visit result = visit({"--freeze", "on-overflow", "--skid", std::to_string(skid)});
    expect_only("freeze-undercount", result);
    expect_skid(skid, result);
    EXPECT_EQ(result.verdict("rr"), "warning");
  }
}

TEST(DoctorUnderRun, TwoCountersAreEnough) {
  expect_only("", visit({"--counters", "2"}));
  expect_only("pinned-group", visit({"--counters", "2", "--bug", "pinned-group"}));
}

TEST(DoctorUnderRun, WithOneCounterTheProbesThatNeedTwoAreUnavailable) {
  const Visit result = visit({"--counters", "1", "--skid", "9"});
  EXPECT_EQ(
      result.report.at("probes"),
      (json{{"pinned-group", "unavailable"}, {"pebs-storm", "ok"}, {"freeze-undercount", "unavailable"}}));
  EXPECT_EQ(result.exit_status, 0);
  EXPECT_EQ(result.verdict("rr"), "unavailable");
  expect_skid(9, result);
}

TEST(DoctorUnderRun, TheTextGivesEvidenceAndRemedy) {
  const Outcome outcome = doctor_under({"--bug", "pinned-group"});
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out,
              testing::AllOf(HasSubstr("pinned-group: affected\n    A re-enabled sibling"),
                             HasSubstr("Remedy: Use Linux 4.13"), HasSubstr("pebs-storm: ok\n")));
}

}  // namespace
}  // namespace skidless::test
