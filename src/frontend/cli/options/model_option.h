#pragma once

#include "common/counts/geometry.h"
#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// --model, for every subcommand that can count misses.
class ModelOption {
 public:
  Option option() {
    return {"--model", "PART=SIZE,...",
            "Size the modelled caches and predictor, such as l1d=48K:12,llc=8M:16", &lists_};
  }
  Result<> apply_to(run_shm::Settings& settings) const {
    const auto geometry = counts::parse_geometry(lists_);
    if (!geometry) return geometry.error();
    settings.geometry = *geometry;
    return {};
  }

 private:
  std::vector<std::string> lists_;
};

}  // namespace skidless::cli
