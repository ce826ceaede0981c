#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/result.h"
#include "frontend/report/stat_report.h"

namespace skidless::launch {

struct Finished {
  report::Ending ending;
  report::Times times;
};

// For a status that wait gave.
report::Ending ending_of(int status);

// Runs `command` under the runtime and stands in for it until it ends. Its descendants may live on.
//
// Afterwards every signal is blocked, so that a late one cannot cost the results, and stdin and stdout
// may be closed: take an Output before. `after_fork` runs when the program has inherited all that it will.
// `before_exec` runs in the child, once the command has been found.
Result<Finished> run_under_runtime(std::span<const std::string> command, int shm_fd,
                                   const std::function<void()>& after_fork = {},
                                   const std::function<void()>& before_exec = {});

}  // namespace skidless::launch
