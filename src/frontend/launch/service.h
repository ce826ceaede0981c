#pragma once

#include <optional>

#include "common/perf/service_settings.h"
#include "common/pmu/options.h"
#include "common/run_shm/run_shm.h"
#include "frontend/launch/pmu_directory.h"

namespace skidless::launch {

// What the front end keeps while a run is served perf_event_open.
class Service {
 public:
  static Service prepare(const pmu::Options& model, perf::ModelChoice cpu_model, bool portable_cpu);

  // Without it, perf_event_open is served all the same, but sysfs does not describe the PMU.
  bool has_directory() const { return directory_.has_value(); }
  // Makes the run's shared memory, with the server as its tool.
  Result<Fd> create_shm(run_shm::Settings settings) const;

 private:
  Service(const perf::ServiceSettings& settings, std::optional<PmuDirectory> directory)
      : settings_(settings), directory_(std::move(directory)) {}

  perf::ServiceSettings settings_;
  std::optional<PmuDirectory> directory_;
};

}  // namespace skidless::launch
