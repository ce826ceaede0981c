// What a comparison needs of the JSON that `skidless stat` has written.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace skidless::compare {

// By the events' names, which a later skidless may have more of.
using EventCounts = std::map<std::string, uint64_t>;

struct FunctionName {
  std::string name;
  std::string object;  // without its directory, which differs from one checkout to the next

  auto operator<=>(const FunctionName&) const = default;
};

struct SavedReport {
  std::string path;
  uint64_t counting_rules = 0;
  std::string command;  // as JSON
  // Each as JSON. There are none if the run was not hermetic.
  std::map<std::string, std::string> hermetic_settings;
  // The same. There are none if no event needed the models.
  std::map<std::string, std::string> model_settings;
  bool succeeded = true;
  bool is_whole = true;
  EventCounts counts;
  std::set<std::string> modelled;
  std::map<std::string, EventCounts> regions;
  std::optional<std::map<FunctionName, EventCounts>> functions;

  static Result<SavedReport> read(const std::string& path);
};

// As UTF-8, if a byte-order mark says that it is UTF-16. The error has only a cause and a remedy.
Result<std::string> read_text_file(const std::string& path);

}  // namespace skidless::compare
