// If all counters freeze from an overflow until its interrupt, any sampler makes every other event lose
// what retires in the skid.
#include <fmt/core.h>

#include "frontend/doctor/probes.h"
#include "frontend/doctor/statistics.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr size_t kFreezeRuns = 5;
constexpr uint64_t kManyOverflows = 100;
constexpr uint64_t kFreezeIterations = kManyOverflows * kShortestPeriod / kInstructionsPerIteration;
// A difference so small says nothing, even if the runs alone happen to agree.
constexpr uint64_t kMinNoise = 4;

Measured<SampledRun> count_beside_sampler(const EventCode& code, uint64_t period) {
  const auto sampler = PerfEvent::open(attributes_for(kInstructions, period));
  if (!sampler) return sampler.error();
  const auto counter = PerfEvent::open(attributes_for(code));
  if (!counter) return counter.error();
  sampler->enable();
  const auto count = counter->count_workload(kFreezeIterations);
  sampler->disable();
  if (!count) return count.error();
  const auto sampled = sampler->read();
  if (!sampled) return sampled.error();
  return SampledRun{*count, *sampled / period};
}

// The periods differ, since with one of them a short skid might always miss the branches.
Measured<std::vector<SampledRun>> runs_beside_sampler(const EventCode& code, uint64_t period) {
  std::vector<SampledRun> runs;
  while (runs.size() < kFreezeRuns) {
    const auto run = count_beside_sampler(code, period + runs.size());
    if (!run) return run.error();
    runs.push_back(*run);
  }
  return runs;
}

SampledRun median_run(std::vector<SampledRun> runs) {
  std::ranges::sort(runs, {}, &SampledRun::count);
  return runs[runs.size() / 2];
}

}  // namespace

Measured<FreezeTrials> measure_freeze_undercount(const EventCode& code) {
  const auto alone = count_alone(code, kFreezeIterations, kFreezeRuns);
  if (!alone) return alone.error();
  const auto few = runs_beside_sampler(code, 10 * kShortestPeriod);
  if (!few) return few.error();
  const auto many = runs_beside_sampler(code, kShortestPeriod);
  if (!many) return many.error();
  return FreezeTrials{code.name, *alone, *few, *many};
}

Finding judge(const FreezeTrials& trials) {
  // Interrupts can only add to a count, so the least is nearest the truth.
  const uint64_t alone = std::ranges::min(trials.alone);
  const uint64_t noise = std::max(median(trials.alone) - alone, kMinNoise);
  const SampledRun few = median_run(trials.few_overflows);
  const SampledRun many = median_run(trials.many_overflows);
  if (many.overflows == 0) return unavailable({"The sampler never overflowed."});

  const uint64_t lost = shortfall(many.count, alone);
  Finding finding{
      .evidence = fmt::format(
          "A loop counted {} {} alone, {} beside {} overflows of another event, and {} beside {}.", alone,
          trials.event, few.count, few.overflows, many.count, many.overflows),
      .figures = {
          {"alone", alone}, {"beside_sampler", many.count}, {"overflows", many.overflows}, {"lost", lost}}};
  if (lost <= noise) {
    finding.verdict = Verdict::Ok;
  } else if (lost > shortfall(few.count, alone) + noise) {
    finding.verdict = Verdict::Affected;
    finding.remedy =
        "Use a kernel with commit 2a5bf23d5b79, which turns counter freezing off by default, and do not turn "
        "it on. Until then, trust no count taken while anything samples.";
  } else {
    finding.remedy =
        "The loss does not grow with the overflows, so it may have another cause. Try again on an idle "
        "machine.";
  }
  return finding;
}

}  // namespace skidless::doctor
