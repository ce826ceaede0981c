#pragma once

#include "frontend/compare/saved_report.h"
#include "frontend/compare/threshold.h"

namespace skidless::compare {

struct Change {
  std::string event;
  std::string name;    // of a region or a function
  std::string object;  // of a function
  uint64_t before = 0;
  uint64_t after = 0;
  bool is_past_threshold = false;  // never for a function

  uint64_t size() const { return after > before ? after - before : before - after; }
};

struct Comparison {
  std::string old_path;
  std::string new_path;
  Threshold threshold;
  std::vector<Change> totals;
  std::vector<Change> regions;
  // Those that have changed: by event, and then the largest change first.
  std::vector<Change> functions;
  std::set<std::string> modelled;  // of the events
  bool has_functions = false;
  std::vector<std::string> warnings;

  static Result<Comparison> of(const SavedReport& before, const SavedReport& after, Threshold threshold);
  bool is_past_threshold() const;
};

std::string as_text(const Comparison& comparison);
std::string as_markdown(const Comparison& comparison);
std::string as_json(const Comparison& comparison);

}  // namespace skidless::compare
