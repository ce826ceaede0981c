// skidless-runtime, as the front end finds and starts it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::launch {

Result<Fd> open_runtime();

// It inherits its own descriptor, the shared memory's, and those that the shared memory's settings name.
[[noreturn]] void exec_runtime(int runtime_fd, int shm_fd, std::span<const std::string> arguments,
                               std::span<const std::string> environment);
// For a mode that runs no program of the user's: `words` follow the runtime's name.
[[noreturn]] void exec_runtime(int runtime_fd, int shm_fd, std::vector<std::string> words);
// Tells the run where they are. A hermetic run must ask before its environment is replaced.
void find_saved_translations(int shm_fd);

}  // namespace skidless::launch
