#pragma once

#include <set>

#include "frontend/listing/entries.h"

namespace skidless::listing {

// Which events to list. One must pass each test that is set.
class Filter {
 public:
  // `names` are lists of system calls, signals and kinds of event.
  static Result<Filter> make(const std::vector<std::string>& names, std::optional<std::string> process,
                             bool only_failed);
  // Give it every entry, in order.
  bool keeps(const Entry& entry);

 private:
  std::set<std::string, std::less<>> names_;
  std::optional<std::string> process_;
  bool only_failed_ = false;
  std::set<uint32_t> named_pids_;
  std::set<trace::StreamId> named_forks_;
};

}  // namespace skidless::listing
