// There is no generic event for conditional branches, and the raw code differs from CPU to CPU.
#include "frontend/doctor/probes.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr uint64_t kBranchIterations = 10'000;
// On another CPU a code counts something else. Intel's are those before Ice Lake, since then, of Lion Cove,
// since Panther Lake, and of Atom.
constexpr uint64_t kZenCode = 0x00d1;
constexpr uint64_t kCodes[] = {0x01c4, 0x11c4, 0x100'0000'11c4, 0x07c4, 0x7ec4, kZenCode};

}  // namespace

std::optional<EventCode> find_conditional_branches() {
  constexpr uint64_t kRetired = kBranchIterations * kConditionalsPerIteration;
  constexpr uint64_t kTolerance = kRetired / 100;
  for (const uint64_t config : kCodes) {
    if (config != kZenCode && __builtin_cpu_is("amd") != 0) continue;
    const EventCode code{"conditional-branches", PERF_TYPE_RAW, config};
    const auto counts = count_alone(code, kBranchIterations, 1);
    if (counts && counts->front() >= kRetired - kTolerance && counts->front() <= kRetired + kTolerance)
      return code;
  }
  return std::nullopt;
}

}  // namespace skidless::doctor
