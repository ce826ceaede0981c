#include "frontend/doctor/diagnosis.h"

#include <algorithm>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/statistics.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

template <typename T>
Finding judge_if_measured(const Measured<T>& measured) {
  return measured ? judge(*measured) : unavailable(measured.error());
}

Finding judge_both(const Measured<RepeatedCounts>& first, const Measured<RepeatedCounts>& second) {
  if (!first) return unavailable(first.error());
  return second ? judge(std::vector{*first, *second}) : judge(std::vector{*first});
}

}  // namespace

std::vector<NamedFinding> Diagnosis::probes() const {
  return {
      {"pinned-group", pinned_group}, {"pebs-storm", pebs_storm}, {"freeze-undercount", freeze_undercount}};
}

std::vector<NamedFinding> Diagnosis::findings() const {
  std::vector<NamedFinding> all{{"pmu", pmu}};
  std::ranges::copy(probes(), std::back_inserter(all));
  all.push_back({"repeatability", repeatability});
  all.push_back({"skid", skid});
  all.push_back({"overflow-cost", overflow_cost});
  all.push_back({"rr", rr});
  return all;
}

bool Diagnosis::affected() const {
  return std::ranges::any_of(
      probes(), [](const NamedFinding& probe) { return probe.finding.verdict == Verdict::Affected; });
}

Diagnosis diagnose() {
  const AccessTrial trial = settle_on_counting_cpu();
  const Finding untested = unavailable({"It needs a PMU."});
  Diagnosis result{access_of(trial), judge(trial), untested, untested, untested,
                   untested,         untested,     untested, untested};
  if (result.access != Access::Present) return result;

  const std::optional<EventCode> conditionals = find_conditional_branches();
  const EventCode branches = conditionals.value_or(kBranches);
  const auto repeated_branches = measure_repeatability(branches);
  const auto skid = measure_skid();
  result.pinned_group = judge_if_measured(measure_pinned_group());
  result.pebs_storm = judge(measure_pebs_storm());
  result.freeze_undercount = judge_if_measured(measure_freeze_undercount(branches));
  result.repeatability = judge_both(measure_repeatability(kInstructions), repeated_branches);
  result.skid = judge_if_measured(skid);
  result.overflow_cost = judge_if_measured(measure_overflow_cost());

  RrFacts facts{.freezing = result.freeze_undercount.verdict,
                .interrupts = result.skid.verdict,
                .hazards = measure_rr_hazards()};
  if (conditionals && repeated_branches) facts.conditional_spread = repeated_branches->spread();
  if (result.skid.verdict == Verdict::Ok) {
    facts.skid = percentile(skid->skids(), 90) * kConditionalsPerIteration / kInstructionsPerIteration;
  }
  result.rr = judge(facts);
  return result;
}

}  // namespace skidless::doctor
