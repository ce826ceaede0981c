// The time that an overflow takes from the program, with a small sample and no signal.
#include <fmt/core.h>

#include <chrono>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/statistics.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr size_t kCostRuns = 9;
constexpr uint64_t kCostIterations = 50 * kShortestPeriod / kInstructionsPerIteration;
// perf record's default, in samples a second.
constexpr uint64_t kUsualRate = 4000;

Measured<TimedRun> time_workload(uint64_t period) {
  const auto event = PerfEvent::open_sampler(kInstructions, period);
  if (!event) return event.error();
  const auto start = std::chrono::steady_clock::now();
  const auto count = event->count_workload(kCostIterations);
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
  if (!count) return count.error();
  return TimedRun{static_cast<uint64_t>(time.count()), event->sampled_counts().size()};
}

// Other work on the machine can only add time.
TimedRun fastest(const std::vector<TimedRun>& runs) {
  return std::ranges::min(runs, {}, &TimedRun::nanoseconds);
}

}  // namespace

Measured<TimedRuns> measure_overflow_cost() {
  TimedRuns runs;
  // In turns, so that a change in the CPU's speed meets both kinds.
  while (runs.sampling.size() < kCostRuns) {
    const auto counting = time_workload(0);
    if (!counting) return counting.error();
    const auto sampling = time_workload(kShortestPeriod);
    if (!sampling) return sampling.error();
    runs.counting.push_back(*counting);
    runs.sampling.push_back(*sampling);
  }
  return runs;
}

Finding judge(const TimedRuns& runs) {
  const TimedRun counting = fastest(runs.counting);
  const TimedRun sampling = fastest(runs.sampling);
  if (sampling.samples == 0) return unavailable({"No overflow brought a sample."});
  const uint64_t cost = shortfall(counting.nanoseconds, sampling.nanoseconds) / sampling.samples;
  const std::string times = fmt::format("A loop took {} ns with {} samples and {} ns with none.",
                                        sampling.nanoseconds, sampling.samples, counting.nanoseconds);
  Finding finding{.verdict = Verdict::Ok,
                  .evidence = cost == 0
                                  ? fmt::format("{} The cost of an overflow is lost in the noise.", times)
                                  : fmt::format("{} An overflow costs about {} ns.", times, cost),
                  .figures = {{"nanoseconds", cost}, {"samples", sampling.samples}}};
  constexpr uint64_t kHundredthOfASecond = 10'000'000;
  if (cost * kUsualRate > kHundredthOfASecond) {
    finding.remedy = fmt::format("To keep the overhead below 1%, take at most {} samples a second.",
                                 std::max<uint64_t>(kHundredthOfASecond / cost, 1));
  }
  return finding;
}

}  // namespace skidless::doctor
