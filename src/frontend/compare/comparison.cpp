#include "frontend/compare/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace skidless::compare {
namespace {

using Functions = std::map<FunctionName, EventCounts>;

struct Pair {
  const EventCounts* before = nullptr;
  const EventCounts* after = nullptr;
};

// The two builds of a program often have different file names, so a function that is only in one file
// of the old run, and only in another of the new, is the same.
std::map<FunctionName, Pair> pair_up(const Functions& before, const Functions& after) {
  std::map<FunctionName, Pair> pairs;
  for (const auto& [function, counts] : before) pairs[function].before = &counts;
  for (const auto& [function, counts] : after) pairs[function].after = &counts;
  std::map<std::string_view, std::array<std::vector<FunctionName>, 2>> lonely;
  for (const Functions* side : {&before, &after}) {
    for (const auto& [function, counts] : *side) {
      if (!(side == &before ? after : before).contains(function))
        lonely[function.name][side == &before ? 0 : 1].push_back(function);
    }
  }
  for (const auto& [name, sides] : lonely) {
    if (sides[0].size() == 1 && sides[1].size() == 1)
      pairs[sides[1][0]].before = pairs.extract(sides[0][0]).mapped().before;
  }
  return pairs;
}

std::vector<Change> changed_functions(const std::map<FunctionName, Pair>& pairs, const std::string& event) {
  std::vector<Change> changes;
  const auto count = [&](const EventCounts* counts) { return counts != nullptr ? counts->at(event) : 0; };
  for (const auto& [function, pair] : pairs) {
    const Change change{event, function.name, function.object, count(pair.before), count(pair.after)};
    if (change.size() != 0) changes.push_back(change);
  }
  std::ranges::stable_sort(changes, std::greater(), &Change::size);
  return changes;
}

std::vector<std::string> common_events(const SavedReport& before, const SavedReport& after) {
  std::vector<std::string> events;
  for (const auto& [event, count] : before.counts) {
    if (after.counts.contains(event))
      events.insert(event == "instructions" ? events.begin() : events.end(), event);
  }
  return events;
}

void warn_of_one(const SavedReport& report, const SavedReport& other, std::vector<std::string>& warnings) {
  const auto warn = [&](std::string_view what) {
    warnings.push_back(fmt::format("'{}' {}", report.path, what));
  };
  if (report.hermetic_settings.empty())
    warn("was taken without --hermetic, so its counts depend on the machine and the moment");
  if (!report.succeeded) warn("is of a command that failed");
  if (!report.is_whole) warn("has incomplete or approximate counts");
  if (!report.functions && other.functions)
    warn("was taken without --by-function, so no function can be named");
  for (const auto& [event, count] : report.counts) {
    if (!other.counts.contains(event))
      warn(fmt::format("alone has the event {}, which is not compared", event));
  }
  for (const auto& [region, counts] : report.regions) {
    if (!other.regions.contains(region))
      warn(fmt::format("alone has the region '{}', which is not compared", region));
  }
}

void warn_of_settings(std::string_view kind, const std::map<std::string, std::string>& before,
                      const std::map<std::string, std::string>& after, std::vector<std::string>& warnings) {
  if (before.empty() || after.empty()) return;
  std::map<std::string, std::array<std::string, 2>> settings;
  for (const auto& [key, value] : before) settings[key] = {value, "none"};
  for (const auto& [key, value] : after)
    settings.try_emplace(key, std::array<std::string, 2>{"none"}).first->second[1] = value;
  for (const auto& [key, values] : settings) {
    if (values[0] != values[1])
      warnings.push_back(
          fmt::format("the {} settings differ in {}: {} and {}", kind, key, values[0], values[1]));
  }
}

std::vector<std::string> warnings_for(const SavedReport& before, const SavedReport& after) {
  std::vector<std::string> warnings;
  if (before.counting_rules != after.counting_rules) {
    warnings.push_back(
        fmt::format("the counting rules differ: {} and {}; take both with one version of skidless",
                    before.counting_rules, after.counting_rules));
  }
  if (before.command != after.command)
    warnings.push_back(fmt::format("the commands differ: {} and {}", before.command, after.command));
  warn_of_settings("hermetic", before.hermetic_settings, after.hermetic_settings, warnings);
  warn_of_settings("model", before.model_settings, after.model_settings, warnings);
  warn_of_one(before, after, warnings);
  warn_of_one(after, before, warnings);
  return warnings;
}

}  // namespace

Result<Comparison> Comparison::of(const SavedReport& before, const SavedReport& after, Threshold threshold) {
  const std::vector<std::string> events = common_events(before, after);
  if (events.empty()) {
    return Error{.what = fmt::format("cannot compare '{}' with '{}'", before.path, after.path),
                 .cause = "they have no event in common",
                 .remedy = "take both with the same -e"};
  }
  Comparison result{before.path, after.path, threshold};
  result.has_functions = before.functions && after.functions;
  for (const std::string& event : events) {
    if (after.modelled.contains(event)) result.modelled.insert(event);
  }
  result.warnings = warnings_for(before, after);
  const auto judge = [&](const std::string& name, const EventCounts& was, const EventCounts& is,
                         std::vector<Change>& changes) {
    for (const std::string& event : events)
      changes.push_back({event, name, "", was.at(event), is.at(event),
                         threshold.is_passed_by(was.at(event), is.at(event))});
  };
  judge("", before.counts, after.counts, result.totals);
  for (const auto& [name, counts] : before.regions) {
    if (const auto later = after.regions.find(name); later != after.regions.end())
      judge(name, counts, later->second, result.regions);
  }
  if (!result.has_functions) return result;
  const auto pairs = pair_up(*before.functions, *after.functions);
  for (const std::string& event : events)
    std::ranges::move(changed_functions(pairs, event), std::back_inserter(result.functions));
  return result;
}

bool Comparison::is_past_threshold() const {
  return std::ranges::any_of(totals, &Change::is_past_threshold) ||
         std::ranges::any_of(regions, &Change::is_past_threshold);
}

}  // namespace skidless::compare
