// A counting event with precise_ip can interrupt without end, so Linux has come to refuse it. The probe
// asks only whether it is refused: these events are never enabled.
#include <fmt/core.h>

#include "frontend/doctor/probes.h"

namespace skidless::doctor {
namespace {

int open_precise(uint64_t period) {
  perf_event_attr attr = attributes_for(kInstructions, period);
  attr.precise_ip = 1;
  const auto event = PerfEvent::open(attr);
  return event ? 0 : event.error().error;
}

}  // namespace

PreciseOpens measure_pebs_storm() {
  return {.sampling = open_precise(kShortestPeriod), .counting = open_precise(0)};
}

Finding judge(const PreciseOpens& opens) {
  if (opens.counting == 0) {
    return {
        .verdict = Verdict::Affected,
        .evidence =
            "The kernel accepts a counting event with precise_ip. Enabling one can start an interrupt storm.",
        .remedy =
            "Use a kernel with commit 18e7a45af91a. Until then, never give :p to an event that only counts."};
  }
  // EINVAL has many causes. It is the fix only if the period alone makes the difference.
  if (opens.sampling != 0) {
    return unavailable({fmt::format("The PMU offers no PEBS. A precise sampling event gets: {}.",
                                    describe_errno(opens.sampling))});
  }
  if (opens.counting != EINVAL) {
    return unavailable({fmt::format("A counting event with precise_ip is refused, but not as invalid: {}.",
                                    describe_errno(opens.counting))});
  }
  return {.verdict = Verdict::Ok,
          .evidence = "The kernel accepts precise_ip for sampling, and refuses it for counting."};
}

}  // namespace skidless::doctor
