#include "common/perf/cpu_model.h"

#include <cpuid.h>

#include <algorithm>
#include <array>

namespace skidless::perf {
namespace {

constexpr CpuModel kZen3{Vendor::Amd, 0x00a0'0f11};
constexpr CpuModel kSkylake{Vendor::Intel, 0x0005'0654};
constexpr CpuModel kIceLake{Vendor::Intel, 0x0006'06a6};

// Those for which Debian 12's PAPI has presets, all of which we count.
bool is_well_known(const CpuModel& cpu) {
  const uint32_t family = cpu.family();
  const uint32_t model = cpu.model();
  if (cpu.vendor == Vendor::Amd) return family == 0x17 || (family == 0x19 && model < 0x10);
  // Haswell, Broadwell, Skylake and its refreshes, and Ice Lake servers.
  constexpr std::array<uint32_t, 15> kModels{60, 63, 69, 70, 61, 71, 79, 86, 78, 94, 85, 142, 158, 106, 108};
  return family == 6 && std::ranges::count(kModels, model) != 0;
}

}  // namespace

CpuModel host_model() {
  constexpr uint32_t kHygon = 0x6f67'7948;
  std::array<uint32_t, 4> words{};
  __cpuid(0, words[0], words[1], words[2], words[3]);
  const Vendor vendor = words[1] == signature_AMD_ebx || words[1] == kHygon ? Vendor::Amd : Vendor::Intel;
  __cpuid(1, words[0], words[1], words[2], words[3]);
  return {vendor, words[0]};
}

CpuModel model_to_show(ModelChoice choice, const CpuModel& host) {
  if (choice == ModelChoice::Host || (choice == ModelChoice::Auto && is_well_known(host))) return host;
  if (choice == ModelChoice::IceLake) return kIceLake;
  const bool amd = choice == ModelChoice::Auto ? host.vendor == Vendor::Amd : choice == ModelChoice::Zen3;
  return amd ? kZen3 : kSkylake;
}

}  // namespace skidless::perf
