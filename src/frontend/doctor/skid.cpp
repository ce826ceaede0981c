// How many instructions retire between an overflow and its interrupt.
#include <fmt/core.h>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/statistics.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

struct Scale {
  uint64_t period;
  size_t trials;
};
// The larger one is for a skid that outlasts the loop.
constexpr Scale kScales[] = {{kShortestPeriod, 100}, {10 * kShortestPeriod, 10}};
// An interrupt so near the end may have been hurried by the system call that follows the loop.
constexpr uint64_t kEndOfLoop = 100;

// A counter that runs on shows the skid in its sample. One that freezes lacks it at the end.
uint64_t skid_of(const SkidTrial& trial, uint64_t at_interrupt, uint64_t loop) {
  return shortfall(trial.period, at_interrupt) + shortfall(trial.at_end, loop);
}

Measured<SkidTrials> measure_at(const Scale& scale) {
  const uint64_t iterations = scale.period * 19 / 10 / kInstructionsPerIteration;
  const auto plain = count_alone(kInstructions, iterations, 3);
  if (!plain) return plain.error();
  SkidTrials result{.loop = std::ranges::min(*plain)};
  while (result.trials.size() < scale.trials) {
    // Each period ends on another instruction of the loop.
    SkidTrial trial{.period = scale.period + result.trials.size()};
    const auto sampler = PerfEvent::open_sampler(kInstructions, trial.period);
    if (!sampler) return sampler.error();
    const auto count = sampler->count_workload(iterations);
    if (!count) return count.error();
    trial.at_end = *count;
    if (const auto samples = sampler->sampled_counts(); !samples.empty())
      trial.at_interrupt = samples.front();
    result.trials.push_back(trial);
  }
  return result;
}

}  // namespace

std::vector<uint64_t> SkidTrials::skids() const {
  std::vector<uint64_t> result;
  for (const SkidTrial& trial : trials) {
    if (trial.at_interrupt) result.push_back(skid_of(trial, *trial.at_interrupt, loop));
  }
  return result;
}

bool SkidTrials::loop_was_long_enough() const {
  const auto in_time = std::ranges::count_if(trials, [&](const SkidTrial& trial) {
    return trial.at_interrupt && trial.period + skid_of(trial, *trial.at_interrupt, loop) + kEndOfLoop < loop;
  });
  return static_cast<size_t>(in_time) > trials.size() / 2;
}

Measured<SkidTrials> measure_skid() {
  Measured<SkidTrials> trials;
  for (const Scale& scale : kScales) {
    trials = measure_at(scale);
    if (!trials || trials->loop_was_long_enough()) break;
  }
  return trials;
}

Finding judge(const SkidTrials& trials) {
  if (!trials.loop_was_long_enough()) {
    return {.verdict = Verdict::Warning,
            .evidence = fmt::format("Most overflows had brought no interrupt {} instructions later.",
                                    shortfall(trials.trials.front().period, trials.loop)),
            .remedy = "Do not sample with this PMU. `skidless run` delivers every overflow."};
  }
  const std::vector<uint64_t> skids = trials.skids();
  const auto [min, max] = std::ranges::minmax(skids);
  const std::string distribution =
      min == max ? fmt::format("always {} instructions", min)
                 : fmt::format("from {} to {} instructions, with a median of {} and a 90th percentile of {}",
                               min, max, median(skids), percentile(skids, 90));
  return {.verdict = Verdict::Ok,
          .evidence = fmt::format("{} of {} overflows brought an interrupt. The skid was {}.", skids.size(),
                                  trials.trials.size(), distribution),
          .remedy = max == 0 ? ""
                             : "Samples blame later instructions than they should. Where that matters, use "
                               "precise events (:pp), or `skidless run` without --skid.",
          .figures = {{"overflows", trials.trials.size()},
                      {"interrupts", skids.size()},
                      {"min", min},
                      {"median", median(skids)},
                      {"p90", percentile(skids, 90)},
                      {"max", max}}};
}

}  // namespace skidless::doctor
