#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/subcommand.h"

namespace skidless::cli {

// The seeds that are this shard's.
struct Seeds {
  uint64_t first = 1;
  uint64_t count = 0;
  uint64_t step = 1;

  uint64_t operator[](uint64_t index) const { return first + index * step; }
};

struct HuntPlan {
  Seeds seeds;
  uint64_t jobs = 1;
  std::chrono::milliseconds timeout{};
};

class HuntOptions {
 public:
  std::vector<Option> options();
  Result<HuntPlan> plan() const;

 private:
  std::optional<std::string> seeds_;
  std::optional<std::string> jobs_;
  std::optional<std::string> timeout_;
  std::optional<std::string> shard_;
};

// For `record --chaos`.
Result<uint64_t> read_seed(const std::string& text);

}  // namespace skidless::cli
