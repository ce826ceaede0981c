#pragma once

#include <cmath>

#include "frontend/compare/saved_report.h"
#include "frontend/compare/threshold.h"

namespace skidless::compare {

// What a benchmark's changes have as their event.
inline constexpr const char* kNanoseconds = "ns";

struct Change {
  std::string event;
  std::string name;    // of a region, a benchmark or a function
  std::string object;  // of a function
  Amount before;
  Amount after;
  bool is_past_threshold = false;  // never for a function

  long double growth() const { return after.value() - before.value(); }
  long double size() const { return std::abs(growth()); }
  // Infinite from 0.
  long double share() const { return size() == 0 ? 0 : growth() / before.value(); }
  bool is_mean() const { return before.per != 1 || after.per != 1; }
};

// The calls of one function from another, with all that they call; or the caller's own code.
struct Step {
  Change change;  // it has no name for the caller's own code
  std::string caller;
  std::string file;
  uint64_t line = 0;
  Change calls;
  size_t depth = 0;
  size_t folded = 0;  // callers above it that only pass the change on
  // Nothing below it says more.
  bool is_cause = false;
};

// A tree, depth first, from the outermost calls to those that explain a change.
struct Attribution {
  Change whole;  // of a total or a region
  std::vector<Step> steps;
  // For people, one event is enough unless another has changed much more.
  bool is_telling = false;
};

struct Warning {
  std::string text;
  // The verdict would say nothing about the code.
  bool rules_out_verdict = false;
};

struct Comparison {
  std::string old_path;
  std::string new_path;
  Threshold threshold;
  std::vector<Change> totals;
  std::vector<Change> regions;
  std::vector<Change> benchmarks;
  // Those that have changed: by event, and then the largest change first.
  std::vector<Change> functions;
  std::vector<Attribution> attributions;
  std::set<std::string> modelled;  // of the events
  bool has_functions = false;
  std::vector<Warning> warnings;

  static Result<Comparison> of(const SavedReport& before, const SavedReport& after, Threshold threshold);
  bool is_past_threshold() const;
  // Why the runs cannot be compared, if they cannot.
  std::vector<std::string> obstacles() const;
};

std::vector<Warning> warnings_for(const SavedReport& before, const SavedReport& after);

std::string as_text(const Comparison& comparison);
std::string as_markdown(const Comparison& comparison);
std::string as_json(const Comparison& comparison);
Result<std::string> as_flame_graph(const Comparison& comparison, const SavedReport& before,
                                   const SavedReport& after);

}  // namespace skidless::compare
