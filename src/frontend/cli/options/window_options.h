// The options that choose the part of a run that counts.
#pragma once

#include "frontend/cli/subcommand.h"
#include "frontend/launch/counting_window.h"

namespace skidless::cli {

class WindowOptions {
 public:
  void add_to(Syntax& syntax);
  Option interval_option();

  bool has_intervals() const { return interval_.has_value(); }
  // These name other options, or are empty: those of a scope, and one that needs the whole run.
  Result<launch::WindowRequest> request(std::string_view scope, std::string_view of_whole_run) const;

 private:
  std::optional<std::string> delay_;
  std::optional<std::string> control_;
  std::optional<std::string> interval_;
};

}  // namespace skidless::cli
