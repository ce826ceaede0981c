#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/subcommand.h"

namespace skidless::cli {

// --code-cache, for every subcommand that starts the runtime.
class CodeCacheOption {
 public:
  Option option();
  // In bytes, or 0 for the runtime's default.
  Result<uint64_t> size() const;

 private:
  std::optional<std::string> text_;
};

}  // namespace skidless::cli
