// skidless-runtime, as the front end finds and starts it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::cli {

Result<Fd> open_runtime();

// It inherits its own descriptor, the ledger's, and those that the ledger's settings name.
[[noreturn]] void exec_runtime(int runtime_fd, int ledger_fd, std::span<const std::string> arguments,
                               std::span<const std::string> environment);
// For a mode that runs no program of the user's: `words` follow the runtime's name.
[[noreturn]] void exec_runtime(int runtime_fd, int ledger_fd, std::vector<std::string> words);

}  // namespace skidless::cli
