#pragma once

#include <optional>

#include "common/perf/service_settings.h"
#include "common/pmu/options.h"
#include "common/run_shm/run_shm.h"
#include "frontend/launch/pmu_directory.h"

namespace skidless::cli {

// What the front end keeps while a run is served perf_event_open.
class Service {
 public:
  static Service prepare(const pmu::Options& model, perf::ModelChoice cpu_model, bool portable_cpu);

  // Without it, perf_event_open is served all the same, but sysfs does not describe the PMU.
  bool has_folder() const { return folder_.has_value(); }
  // Makes the run's ledger, with the server as its tool.
  Result<Fd> create_ledger(counts::Settings settings) const;

 private:
  Service(const perf::ServiceSettings& settings, std::optional<StandInFolder> folder)
      : settings_(settings), folder_(std::move(folder)) {}

  perf::ServiceSettings settings_;
  std::optional<StandInFolder> folder_;
};

}  // namespace skidless::cli
