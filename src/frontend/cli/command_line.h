#pragma once

#include <memory>
#include <span>
#include <string>

#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// Runs the subcommand that `arguments` name, or prints the help or the version. `arguments` start
// after the program's name.
Result<Ending> run_command_line(std::span<const std::string> arguments,
                                std::span<const std::unique_ptr<Subcommand>> subcommands);

}  // namespace skidless::cli
