// The options that say what a profile is to measure.
#pragma once

#include "frontend/cli/subcommand.h"
#include "frontend/profile/session.h"

namespace skidless::cli {

// `option` is the one that asks for it.
Result<profile::ProfileRequest> request_exact_counts(std::vector<counts::NamedEvent> events,
                                                     std::string_view option);

class ProfileOptions {
 public:
  std::vector<Option> options();
  Result<profile::ProfileRequest> request() const;

 private:
  Result<profile::ProfileRequest> request_samples(std::vector<counts::NamedEvent> events) const;
  Result<profile::ProfileRequest> request_time() const;
  Result<profile::ProfileRequest> request_events() const;
  Result<> check_exact() const;
  Result<std::vector<std::string>> debug_directories() const;

  std::vector<std::string> event_lists_;
  std::optional<std::string> period_;
  std::optional<std::string> call_graph_;
  bool default_call_graph_ = false;
  bool branches_ = false;
  bool exact_ = false;
  std::vector<std::string> debug_directories_;
};

}  // namespace skidless::cli
