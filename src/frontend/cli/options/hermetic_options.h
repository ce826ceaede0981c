#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "frontend/cli/subcommand.h"

namespace skidless::cli {

// --hermetic, and the options that say what the program is to find instead of the host.
class HermeticOptions {
 public:
  void add_to(Syntax& syntax);
  bool is_on() const { return is_on_; }

  // Checks the options, and sets up the runtime's side.
  Result<> prepare(run_shm::Settings& settings);
  // The front end's side: for the child that is about to become the program.
  void enter();
  // Its names, in order. The values may be secrets.
  std::vector<std::string> environment_names() const;

 private:
  Result<> read_environment();

  bool is_on_ = false;
  std::vector<std::string> variables_;
  std::optional<std::string> cpus_;
  std::optional<std::string> seed_;
  std::vector<std::string> environment_;
  std::vector<char*> pointers_;
};

}  // namespace skidless::cli
