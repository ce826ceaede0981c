// Whether the same loop gives the same count every time.
#include <fmt/core.h>

#include <algorithm>

#include "frontend/doctor/probes.h"

namespace skidless::doctor {
namespace {

constexpr size_t kRepeatRuns = 10;
// Long enough for some runs to meet a timer interrupt, which is what hardware miscounts.
constexpr uint64_t kRepeatIterations = 1'000'000;

}  // namespace

uint64_t RepeatedCounts::spread() const { return std::ranges::max(counts) - std::ranges::min(counts); }

Measured<RepeatedCounts> measure_repeatability(const EventCode& code) {
  const auto counts = count_alone(code, kRepeatIterations, kRepeatRuns);
  if (!counts) return counts.error();
  return RepeatedCounts{code.name, *counts};
}

Finding judge(std::span<const RepeatedCounts> events) {
  Finding finding{.verdict = Verdict::Ok};
  for (const RepeatedCounts& repeated : events) {
    const auto [min, max] = std::ranges::minmax(repeated.counts);
    const std::string range =
        min == max ? fmt::format("always {}", min) : fmt::format("from {} to {}", min, max);
    if (!finding.evidence.empty()) finding.evidence += ' ';
    finding.evidence +=
        fmt::format("{} runs of a loop counted {} {}.", repeated.counts.size(), range, repeated.event);
    std::string key = fmt::format("{}_spread", repeated.event);
    std::ranges::replace(key, '-', '_');
    finding.figures.emplace_back(key, repeated.spread());
    if (min == max) continue;
    finding.verdict = Verdict::Warning;
    finding.remedy =
        "Allow for this much noise when you compare counts, or take exact ones with `skidless stat`.";
  }
  return finding;
}

}  // namespace skidless::doctor
