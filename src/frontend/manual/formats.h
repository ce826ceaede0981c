// The parts of the manual page and of the completions that follow from the commands' syntax.
#pragma once

#include <map>
#include <span>
#include <string>

#include "frontend/cli/subcommand.h"

namespace skidless::manual {

// The text for each mark of a template, such as "@COMMANDS@".
using Parts = std::map<std::string, std::string>;

Parts man_page_parts(std::span<const cli::Syntax> commands);
Parts bash_parts(std::span<const cli::Syntax> commands);
Parts zsh_parts(std::span<const cli::Syntax> commands);

}  // namespace skidless::manual
