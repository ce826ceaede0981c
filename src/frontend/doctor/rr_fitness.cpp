// rr finds a point in a run again by its count of conditional branches, and stops near it by an overflow.
#include <cpuid.h>
#include <fmt/core.h>

#include <array>
#include <atomic>

#include "frontend/doctor/probes.h"

namespace skidless::doctor {
namespace {

// The most that rr allows for on any x86 CPU, in conditional branches.
constexpr uint64_t kLongestSkidForRr = 10'000;

bool is_zen() {
  std::array<uint32_t, 4> words{};
  __cpuid(0, words[0], words[1], words[2], words[3]);
  if (words[1] != signature_AMD_ebx) return false;
  __cpuid(1, words[0], words[1], words[2], words[3]);
  return (words[0] >> 8 & 0xf) + (words[0] >> 20 & 0xff) >= 0x17;
}

bool speculates_on_locks() {
  constexpr EventCode kSpeculatedLocks{"speculated locks", PERF_TYPE_RAW, 0x0825};
  const auto event = PerfEvent::open(attributes_for(kSpeculatedLocks));
  if (!event) return false;
  static std::atomic<int> locked;
  event->enable();
  for (int i = 0; i < 100; i++) locked++;
  event->disable();
  const auto count = event->read();
  return count && *count != 0;
}

Finding unfit(std::string_view why, std::string remedy) {
  return {.verdict = Verdict::Warning,
          .evidence = fmt::format("rr could not rely on this PMU: {}.", why),
          .remedy = std::move(remedy)};
}

}  // namespace

RrHazards measure_rr_hazards() {
  return {.speculates_on_locks = is_zen() && speculates_on_locks(),
          .counts_in_smm = read_setting("/sys/devices/cpu/freeze_on_smi") == 0};
}

Finding judge(const RrFacts& facts) {
  const std::string elsewhere = "Record on another machine.";
  if (!facts.conditional_spread) return unfit("no known event counts conditional branches", elsewhere);
  if (facts.hazards.speculates_on_locks) {
    return unfit("the CPU speculates on locked instructions, which spoils the count of branches",
                 "Turn SpecLockMap off, with rr's script zen_workaround.py.");
  }
  if (*facts.conditional_spread != 0) {
    return unfit(
        fmt::format("counts of conditional branches differ by {} between runs", *facts.conditional_spread),
        elsewhere);
  }
  if (facts.freezing == Verdict::Affected)
    return unfit("branches go uncounted at each overflow", "See freeze-undercount.");
  if (facts.interrupts == Verdict::Warning) return unfit("overflows bring no interrupt", elsewhere);
  if (facts.skid > kLongestSkidForRr) {
    return unfit(fmt::format("a skid of {} branches can carry a replay past its target", facts.skid),
                 elsewhere);
  }
  if (facts.freezing != Verdict::Ok || facts.interrupts != Verdict::Ok) {
    return unavailable(
        {"Conditional branches repeat, but the answer also needs freeze-undercount and skid."});
  }
  return {.verdict = Verdict::Ok,
          .evidence =
              "rr could rely on this PMU: conditional branches repeat exactly, a sampler takes none away, "
              "and overflows interrupt in time.",
          .remedy = facts.hazards.counts_in_smm
                        ? "Write 1 to /sys/devices/cpu/freeze_on_smi, or firmware may add to the counts."
                        : ""};
}

}  // namespace skidless::doctor
