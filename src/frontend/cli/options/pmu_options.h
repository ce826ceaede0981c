#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/perf/cpu_model.h"
#include "common/pmu/options.h"
#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// The options that make the PMU behave like hardware.
class PmuOptions {
 public:
  std::vector<Option> options();
  Result<pmu::Options> model() const;
  Result<perf::ModelChoice> cpu_model() const;

 private:
  std::optional<std::string> counters_;
  std::optional<std::string> skid_;
  std::optional<std::string> freeze_;
  std::optional<std::string> pebs_threshold_;
  std::optional<std::string> bug_;
  std::optional<std::string> cpu_model_;
};

}  // namespace skidless::cli
