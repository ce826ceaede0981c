#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/non_copyable.h"
#include "base/result.h"
#include "frontend/report/stat_report.h"

namespace skidless::cli {

using report::Ending;

struct Option {
  std::string names;  // such as "-o,--output", or "DIR" for an operand
  // For its value, in the help. The shells complete FILE, DIR, PROGRAM, EVENTS and choices such as
  // "host|portable". An operand with choices names nested commands: {"ACTION", "info|verify", ...}.
  std::string placeholder;
  std::string help;
  // A flag, an option with one value, or one that can be repeated.
  std::variant<bool*, std::optional<std::string>*, std::vector<std::string>*> target;
};

struct Example {
  std::string purpose;
  std::string command;  // a line for a shell, which starts with "skidless"
};

// The parser, the help, the manual page and the shells' completions are all made from this.
struct Syntax {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  // Takes the first word that is not an option, and all after it. Null if there is no command to run.
  std::vector<std::string>* command = nullptr;
  // The target of an option that does instead of a command.
  const std::optional<std::string>* instead_of_command = nullptr;
  // If there is no command, this takes the words after "--", of which there may be none.
  std::vector<std::string>* passed_on = nullptr;
  // At least one, and one for each nested command.
  std::vector<Example> examples;
};

class Subcommand : NonCopyable {
 public:
  virtual ~Subcommand() = default;

  // The targets are members of this object. They are filled in before `run`.
  virtual Syntax syntax() = 0;
  // Returns how the front end is to end.
  virtual Result<Ending> run() = 0;
};

std::unique_ptr<Subcommand> make_cache();
std::unique_ptr<Subcommand> make_compare();
std::unique_ptr<Subcommand> make_dap();
std::unique_ptr<Subcommand> make_debug();
std::unique_ptr<Subcommand> make_doctor();
std::unique_ptr<Subcommand> make_hunt();
std::unique_ptr<Subcommand> make_list();
std::unique_ptr<Subcommand> make_profile();
std::unique_ptr<Subcommand> make_query();
std::unique_ptr<Subcommand> make_record();
std::unique_ptr<Subcommand> make_replay();
std::unique_ptr<Subcommand> make_report();
std::unique_ptr<Subcommand> make_run();
std::unique_ptr<Subcommand> make_serve();
std::unique_ptr<Subcommand> make_stat();
std::unique_ptr<Subcommand> make_trace();
std::unique_ptr<Subcommand> make_valgrind();

// In the order of the help.
std::vector<std::unique_ptr<Subcommand>> all_subcommands();
// What the program's own help says.
Syntax program_syntax();

}  // namespace skidless::cli
