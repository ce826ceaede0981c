#include <sys/prctl.h>

#include <algorithm>

#include "base/fatal.h"
#include "frontend/cli/command_line.h"
#include "frontend/launch/descriptors.h"
#include "frontend/launch/signals.h"
#include "frontend/launch/supervisor.h"

namespace cli = skidless::cli;
namespace launch = skidless::launch;

int main(int argc, char** argv) {
  launch::reserve_standard_descriptors();
  launch::act_as_init_if_first();

  const auto subcommands = cli::all_subcommands();
  std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  // A harness takes one path for Valgrind, so it gets a link of such a name.
  if (argc > 0 && std::string_view(argv[0]).ends_with("valgrind") &&
      arguments != std::vector<std::string>{"--version"})
    arguments.insert(arguments.begin(), "valgrind");
  const auto ending = cli::run_command_line(arguments, subcommands);
  if (!ending) skidless::exit_with(ending.error());
  if (ending->signal == 0) return ending->exit_status;

  // A core dump of ours would overwrite the program's.
  prctl(PR_SET_DUMPABLE, 0);
  launch::take_default_action(ending->signal);
  // A signal that stops or is ignored by default leaves us here. This is how a shell would put it.
  return 128 + ending->signal;
}
