// The only file that knows CLI11.
#include "frontend/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "frontend/cli/output.h"

namespace skidless::cli {
namespace {

constexpr const char* kCommand = "COMMAND";

void add_option(CLI::App& app, const Option& option) {
  if (const auto* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, option.help)->disable_flag_override();
  } else if (const auto* list = std::get_if<std::vector<std::string>*>(&option.target)) {
    CLI::Option* added = app.add_option(option.names, **list, option.help);
    added->type_name(option.placeholder)->allow_extra_args(!option.names.starts_with('-'));
  } else {
    auto* value = std::get<std::optional<std::string>*>(option.target);
    const auto store = [value](const std::string& text) { *value = text; };
    CLI::Option* added = app.add_option_function<std::string>(option.names, store, option.help);
    added->type_name(option.placeholder);
    if (option.names.starts_with('-')) added->take_last();
  }
}

std::string examples_text(const Syntax& syntax) {
  std::string text = "Examples:";
  for (const Example& example : syntax.examples)
    text += fmt::format("\n  # {}\n  {}", example.purpose, example.command);
  return text;
}

void add_subcommand(CLI::App& root, const Syntax& syntax) {
  CLI::App& app = *root.add_subcommand(syntax.name, syntax.summary);
  app.footer(examples_text(syntax));
  for (const Option& option : syntax.options) add_option(app, option);
  if (syntax.command == nullptr) return;
  app.positionals_at_end();
  app.add_option(kCommand, *syntax.command, "The program to run, and its arguments")->type_name("");
}

// CLI11 takes a word like "[a,b]" for a list and splits it, so it only tells how long the command is.
std::vector<std::string> command_in(std::span<const std::string> arguments, const CLI::App& app) {
  const auto length = std::ranges::count(app.parse_order(), app.get_option(kCommand));
  return {arguments.end() - length, arguments.end()};
}

// Returns the words that are ours.
std::span<const std::string> take_passed_on(std::span<const std::string> arguments, const Syntax& syntax) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (syntax.passed_on == nullptr || dashes == arguments.end()) return arguments;
  syntax.passed_on->assign(dashes + 1, arguments.end());
  return {arguments.begin(), dashes};
}

Error usage_error(const CLI::App& root, std::string cause) {
  const auto chosen = root.get_subcommands();
  return {
      .what = "cannot read the command line",
      .cause = std::move(cause),
      .remedy = fmt::format("see `skidless {}--help`", chosen.empty() ? "" : chosen[0]->get_name() + " ")};
}

std::string describe_extra(const CLI::App& root) {
  const std::vector<std::string> extras = root.remaining(true);
  const auto word = std::ranges::find_if(extras, [](const std::string& extra) { return extra != "--"; });
  if (word == extras.end()) return "it has a word too many";
  if (word->starts_with('-')) return fmt::format("there is no option '{}'", *word);
  if (root.get_subcommands().empty()) return fmt::format("there is no subcommand '{}'", *word);
  return fmt::format("'{}' is not expected here", *word);
}

}  // namespace

Result<Ending> run_command_line(std::span<const std::string> arguments,
                                std::span<const std::unique_ptr<Subcommand>> subcommands) {
  const Syntax program = program_syntax();
  CLI::App root(program.summary, program.name);
  root.footer(examples_text(program));
  root.set_version_flag("--version", "skidless " SKIDLESS_VERSION);
  root.require_subcommand(0, 1);
  for (const auto& subcommand : subcommands) {
    const Syntax syntax = subcommand->syntax();
    add_subcommand(root, syntax);
    if (!arguments.empty() && arguments[0] == syntax.name) arguments = take_passed_on(arguments, syntax);
  }

  try {
    root.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return print_and_end(root.help());
  } catch (const CLI::CallForVersion& version) {
    return print_and_end(fmt::format("{}\n", version.what()));
  } catch (const CLI::ExtrasError&) {
    return usage_error(root, describe_extra(root));
  } catch (const CLI::ParseError& error) {
    return usage_error(root, error.what());
  }

  for (const auto& subcommand : subcommands) {
    const Syntax syntax = subcommand->syntax();
    if (!root.got_subcommand(syntax.name)) continue;
    if (syntax.command != nullptr) {
      *syntax.command = command_in(arguments, *root.get_subcommand(syntax.name));
      const bool needs_one = syntax.instead_of_command == nullptr || !*syntax.instead_of_command;
      if (needs_one && syntax.command->empty()) return usage_error(root, "it names no program to run");
    }
    return subcommand->run();
  }
  return usage_error(root, "it names no subcommand");
}

}  // namespace skidless::cli
