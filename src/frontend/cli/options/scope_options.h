// The options that narrow what stat and profile count to a part of the run.
#pragma once

#include "frontend/cli/subcommand.h"
#include "frontend/profile/session.h"

namespace skidless::cli {

// Sets `value`, if the option was given.
Result<> read_yes_or_no(std::string_view option, const std::optional<std::string>& text, bool& value);

class ScopeOptions {
 public:
  void add_to(Syntax& syntax);
  Result<> apply_to(profile::ProfileRequest& request) const;
  // Empty if the whole run counts.
  std::string description() const;

 private:
  std::vector<std::string> functions_;
  std::vector<std::string> regions_;
  bool client_requests_ = false;
  std::optional<std::string> instr_atstart_;
  std::optional<std::string> collect_atstart_;
};

}  // namespace skidless::cli
