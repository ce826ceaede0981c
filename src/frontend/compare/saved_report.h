// What compare needs of a report of `skidless stat --json`, or of a benchmark harness.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace skidless::compare {

// By the events' names, which a later skidless may have more of.
using EventCounts = std::map<std::string, uint64_t>;

// A count, or its mean over `per` entries.
struct Amount {
  uint64_t count = 0;
  uint64_t per = 1;

  // This type holds every count exactly.
  long double value() const { return static_cast<long double>(count) / static_cast<long double>(per); }
};

struct FunctionName {
  std::string name;
  std::string object;  // without its directory, which differs from one checkout to the next

  auto operator<=>(const FunctionName&) const = default;
};

struct SavedFunction {
  FunctionName name;
  EventCounts counts;
};

// As report::Call.
struct SavedCall {
  std::optional<size_t> caller;
  size_t callee = 0;
  std::string file;
  uint64_t line = 0;
  uint64_t calls = 0;
  EventCounts inclusive;
};

// As report::Stack.
struct SavedStack {
  std::optional<size_t> parent;
  size_t function = 0;
  EventCounts inclusive;
};

struct SavedRegion {
  EventCounts counts;
  uint64_t entries = 0;
  uint64_t unfinished = 0;
  std::vector<SavedCall> calls;
};

struct SavedReport {
  std::string path;
  std::string writer = "skidless stat";
  uint64_t counting_rules = 0;
  std::string command;  // as JSON
  std::string scope;
  bool is_hermetic = false;
  // Each as JSON. A harness knows none.
  std::map<std::string, std::string> hermetic_settings;
  // The same. There are none if no event needed the models.
  std::map<std::string, std::string> model_settings;
  bool succeeded = true;
  bool is_whole = true;
  EventCounts counts;
  std::set<std::string> modelled;
  std::map<std::string, SavedRegion> regions;
  std::optional<std::vector<SavedFunction>> functions;
  std::vector<SavedCall> calls;
  std::vector<SavedStack> stacks;
  // A harness has these instead of counts: nanoseconds for each iteration.
  std::map<std::string, Amount> benchmarks;
  std::set<std::string> failed_benchmarks;

  static Result<SavedReport> read(const std::string& path);
};

// As UTF-8, if a byte-order mark says that it is UTF-16. The error has only a cause and a remedy.
Result<std::string> read_text_file(const std::string& path);

}  // namespace skidless::compare
