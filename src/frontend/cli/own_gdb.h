// A gdb that we start ourselves, and serve until it ends.
#pragma once

#include "frontend/cli/options/debug_options.h"

namespace skidless::cli {

class GdbOption {
 public:
  Option option() { return {"--gdb", "PROGRAM", "The debugger (default: gdb)", &program_}; }

  // For a person.
  Result<Ending> run(DebugOptions& options, const std::vector<std::string>& arguments) const;
  // gdb only makes this Python call, whose last argument is then a descriptor of our stdout. `script` may be
  // empty.
  Result<Ending> call(DebugOptions& options, std::string_view script, std::string_view function,
                      std::string_view arguments) const;

 private:
  struct Plan {
    std::string script;
    std::vector<std::string> arguments;
    Fd output;  // if stdout is not gdb's
  };

  Result<Ending> run(DebugOptions& options, const Plan& plan) const;

  std::optional<std::string> program_;
};

}  // namespace skidless::cli
