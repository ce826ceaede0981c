#pragma once

#include <fmt/core.h>

#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// --cpu, for the subcommands that record.
class CpuOption {
 public:
  Option option() {
    return {"--cpu", "host|portable", "Show the program this CPU, or one that any AVX2 machine can replay",
            &text_};
  }

  Result<bool> is_portable() const {
    const std::string text = text_.value_or("host");
    if (text == "host" || text == "portable") return text == "portable";
    return Error{.what = fmt::format("cannot use --cpu '{}'", text),
                 .cause = "there is no such CPU",
                 .remedy = "use host or portable"};
  }

 private:
  std::optional<std::string> text_;
};

}  // namespace skidless::cli
