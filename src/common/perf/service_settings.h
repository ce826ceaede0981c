#pragma once

#include <array>
#include <cstdint>

#include "base/units.h"
#include "common/perf/cpu_model.h"
#include "common/pmu/options.h"

namespace skidless::perf {

// What `skidless run` tells its runtimes. It stands at the start of the tool's part of the shared memory.
struct ServiceSettings {
  // For all of a run's events and ring buffers. Only what is in use takes memory.
  static constexpr uint64_t kMemorySize = kGiB;

  pmu::Options pmu;
  CpuModel host;
  CpuModel shown;
  CpuModel shown_to_rr;
  uint32_t cpus = 1;
  uint64_t run_id = 0;                // random
  std::array<char, 256> directory{};  // see system_files.h; empty if none could be made
};

}  // namespace skidless::perf
