#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/cli/subcommand.h"
#include "frontend/hunt/search.h"

namespace skidless::cli {

class HuntOptions {
 public:
  std::vector<Option> options();
  Result<hunt::HuntPlan> plan() const;

 private:
  std::optional<std::string> seeds_;
  std::optional<std::string> jobs_;
  std::optional<std::string> timeout_;
  std::optional<std::string> shard_;
};

// For `record --chaos`.
Result<uint64_t> read_seed(const std::string& text);

}  // namespace skidless::cli
