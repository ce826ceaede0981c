// PAPI and rr choose their event tables by the CPU's model, and give up on one that they do not know.
#pragma once

#include <cstdint>

namespace skidless::perf {

enum class Vendor : uint8_t { Intel, Amd };

struct CpuModel {
  Vendor vendor = Vendor::Intel;
  uint32_t signature = 0;  // %eax of CPUID leaf 1

  uint32_t family() const { return (signature >> 8 & 0xf) + (signature >> 20 & 0xff); }
  uint32_t model() const { return (signature >> 4 & 0xf) | (signature >> 12 & 0xf0); }
  bool operator==(const CpuModel&) const = default;
};

enum class ModelChoice : uint8_t {
  Auto,  // the host's if clients know it, or else Zen 3 or Skylake, by its vendor
  Host,
  Zen3,
  Skylake,
  IceLake,
};

CpuModel host_model();
CpuModel model_to_show(ModelChoice choice, const CpuModel& host);

}  // namespace skidless::perf
