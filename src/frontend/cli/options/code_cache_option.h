#pragma once

#include <optional>
#include <string>

#include "common/run_shm/run_shm.h"
#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// --code-cache and --no-cache, for every subcommand that starts the runtime.
class CodeCacheOption {
 public:
  Option size_option();
  Option saving_option();
  Result<run_shm::CodeCacheSettings> settings() const;

 private:
  std::optional<std::string> size_;
  bool unsaved_ = false;
};

}  // namespace skidless::cli
