// skidless-runtime, as the front end finds and starts it.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::cli {

Result<Fd> open_runtime();

// `words` follow the program's name. It inherits its own descriptor, the ledger's, and those that the
// ledger's settings name.
[[noreturn]] void exec_runtime(int runtime_fd, int ledger_fd, const std::vector<std::string>& words);

}  // namespace skidless::cli
