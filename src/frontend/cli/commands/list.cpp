#include <fmt/core.h>

#include "common/counts/event.h"
#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"

namespace skidless::cli {
namespace {

class List : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "list",
            .summary = "Describe the events that can be counted",
            .examples = {{"See what stat and profile take after -e", "skidless list"}}};
  }

  Result<Ending> run() override {
    std::string text;
    for (const counts::EventInfo& event : counts::all_events()) {
      text += event.name;
      for (const std::string_view alias : event.aliases) {
        if (!alias.empty()) text += fmt::format(" OR {}", alias);
      }
      text += fmt::format("\n    {}\n", event.description);
    }
    return print_and_end(text);
  }
};

}  // namespace

std::unique_ptr<Subcommand> make_list() { return std::make_unique<List>(); }

}  // namespace skidless::cli
