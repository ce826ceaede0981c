#include <fmt/format.h>

#include "frontend/manual/formats.h"
#include "frontend/manual/grammar.h"

namespace skidless::manual {
namespace {

std::string in_specification(std::string text) {
  for (const char* special : {"\\", ":", "[", "]"})
    text = replaced(text, special, fmt::format("\\{}", special));
  return text;
}

std::string zsh_action(const cli::Option& option) {
  switch (value_of(option)) {
    case Value::File: return "_files";
    case Value::Directory: return "_files -/";
    case Value::Program: return "_command_names -e";
    case Value::Events: return "_skidless_events";
    case Value::Choice: return fmt::format("({})", fmt::join(choices_of(option), " "));
    case Value::None:
    case Value::Anything: break;
  }
  return " ";
}

// For _arguments.
std::vector<std::string> specifications(const cli::Option& option) {
  const std::string help = in_specification(option.help);
  if (is_operand(option)) return {fmt::format(":{}:{}", help, zsh_action(option))};
  const bool repeats = std::holds_alternative<std::vector<std::string>*>(option.target);
  std::vector<std::string> all;
  for (const std::string& name : names_of(option)) {
    all.push_back(value_of(option) == Value::None
                      ? fmt::format("{}[{}]", name, help)
                      : fmt::format("{}{}{}[{}]:{}:{}", repeats ? "*" : "", name,
                                    name.starts_with("--") ? "=" : "+", help,
                                    in_specification(option.placeholder), zsh_action(option)));
  }
  return all;
}

std::string zsh_case(const cli::Syntax& command) {
  std::string text = fmt::format("    {})\n      specifications+=(\n", command.name);
  for (const cli::Option& option : command.options) {
    for (const std::string& line : specifications(option))
      text += fmt::format("        {}\n", shell_word(line));
  }
  if (command.command != nullptr) text += "        $command\n";
  return text + "      )\n      ;;\n";
}

}  // namespace

Parts zsh_parts(std::span<const cli::Syntax> commands) {
  Parts parts{{"@EVENTS@", fmt::format("{}", fmt::join(event_names(), " "))}};
  for (const cli::Syntax& command : commands) {
    parts["@COMMANDS@\n"] += fmt::format("      {}\n", shell_word(command.name + ":" + command.summary));
    parts["@CASES@\n"] += zsh_case(command);
  }
  return parts;
}

}  // namespace skidless::manual
