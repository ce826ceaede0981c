// PAPI and rr choose their event tables by the CPU's model, and give up on one that they do not know.
#pragma once

#include <cstdint>

#include "perf/event_codes.h"

namespace skidless::perf {

enum class ModelChoice : uint8_t {
  Auto,  // the host's if clients know it, or else one of the two below, by its vendor
  Host,
  Zen3,
  Skylake,
};

struct CpuModel {
  Vendor vendor = Vendor::Intel;
  uint32_t signature = 0;  // %eax of CPUID leaf 1

  bool operator==(const CpuModel&) const = default;
};

CpuModel host_model();
CpuModel model_to_show(ModelChoice choice, const CpuModel& host);

}  // namespace skidless::perf
