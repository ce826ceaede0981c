#include <fmt/format.h>

#include "frontend/manual/formats.h"
#include "frontend/manual/grammar.h"

namespace skidless::manual {
namespace {

// In the words of _skidless_value.
std::string bash_kind(const cli::Option& option) {
  switch (value_of(option)) {
    case Value::None: return "flag";
    case Value::File: return "file";
    case Value::Directory: return "directory";
    case Value::Program: return "program";
    case Value::Events: return "events";
    case Value::Choice: return shell_word(fmt::format("choice {}", fmt::join(choices_of(option), " ")));
    case Value::Anything: break;
  }
  return "anything";
}

std::string bash_case(const cli::Syntax& command) {
  std::string text = fmt::format("    {})\n", command.name);
  for (const cli::Option& option : command.options) {
    if (is_operand(option)) {
      text += fmt::format("      operands+=({})\n", bash_kind(option));
      continue;
    }
    for (const std::string& name : names_of(option))
      text += fmt::format("      options[{}]={}\n", name, bash_kind(option));
  }
  if (command.command != nullptr) text += "      operands+=(command)\n";
  return text + "      ;;\n";
}

}  // namespace

Parts bash_parts(std::span<const cli::Syntax> commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const cli::Syntax& command : commands) {
    names.push_back(command.name);
    cases += bash_case(command);
  }
  return {{"@COMMANDS@", fmt::format("{}", fmt::join(names, " "))},
          {"@EVENTS@", fmt::format("{}", fmt::join(event_names(), " "))},
          {"@CASES@\n", cases}};
}

}  // namespace skidless::manual
