#include <fmt/format.h>

#include "common/counts/event.h"
#include "frontend/manual/formats.h"
#include "frontend/manual/grammar.h"

namespace skidless::manual {
namespace {

// So that no line is taken for a request, and a command can be pasted from the page.
std::string roff(std::string_view text) {
  std::string escaped = replaced(std::string(text), "\\", "\\e");
  escaped = replaced(replaced(replaced(escaped, "-", "\\-"), "'", "\\(aq"), "`", "\\(ga");
  return "\\&" + escaped;
}

std::string bold(std::string_view text) { return fmt::format("\\fB{}\\fR", roff(text)); }
std::string italic(std::string_view text) { return fmt::format("\\fI{}\\fR", roff(text)); }

std::string option_heading(const cli::Option& option) {
  if (is_operand(option))
    return value_of(option) == Value::Choice ? bold(option.placeholder) : italic(option.names);
  const std::string names = bold(replaced(option.names, ",", ", "));
  return option.placeholder.empty() ? names : names + " " + italic(option.placeholder);
}

std::string synopsis(const cli::Syntax& command) {
  std::string operands;
  bool has_options = false;
  for (const cli::Option& option : command.options) {
    const std::string heading = option_heading(option);
    const bool has_default = option.help.find("(default") != std::string::npos;
    if (is_operand(option)) operands += has_default ? " [" + heading + "]" : " " + heading;
    has_options |= !is_operand(option);
  }
  std::string line = bold("skidless " + command.name) + operands;
  if (has_options) line += fmt::format(" [{}]", italic("OPTIONS"));
  if (command.command != nullptr) line += fmt::format(" [{}] {}...", bold("--"), italic("COMMAND"));
  if (command.passed_on != nullptr) line += fmt::format(" [{} {}...]", bold("--"), italic("ARGUMENT"));
  return line;
}

std::string example_paragraphs(const cli::Syntax& command) {
  std::string text;
  for (const cli::Example& example : command.examples)
    text += fmt::format(".PP\n{}:\n.RS 4\n{}\n.RE\n", roff(example.purpose), bold(example.command));
  return text;
}

std::string command_section(const cli::Syntax& command) {
  std::string text =
      fmt::format(".SS {}\n{}\n.PP\n{}.\n", command.name, synopsis(command), roff(command.summary));
  for (const cli::Option& option : command.options)
    text += fmt::format(".TP\n{}\n{}\n", option_heading(option), roff(option.help));
  return text + example_paragraphs(command);
}

std::string event_paragraphs() {
  std::string text;
  for (const counts::EventInfo& event : counts::all_events()) {
    text += ".TP\n" + bold(event.name);
    for (const std::string_view alias : event.aliases) {
      if (!alias.empty()) text += ", " + bold(alias);
    }
    text += fmt::format("\n{}\n", roff(event.description));
  }
  return text;
}

}  // namespace

Parts man_page_parts(std::span<const cli::Syntax> commands) {
  Parts parts{{"@EVENTS@\n", event_paragraphs()},
              {"@EXAMPLES@\n", example_paragraphs(cli::program_syntax())}};
  for (const cli::Syntax& command : commands) {
    parts["@SYNOPSIS@\n"] += synopsis(command) + "\n.br\n";
    parts["@COMMANDS@\n"] += command_section(command);
  }
  return parts;
}

}  // namespace skidless::manual
