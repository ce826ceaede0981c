#include "frontend/compare/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/compare/attribution.h"

namespace skidless::compare {
namespace {

std::vector<std::string> common_events(const SavedReport& before, const SavedReport& after) {
  std::vector<std::string> events;
  for (const auto& [event, count] : before.counts) {
    if (after.counts.contains(event))
      events.insert(event == "instructions" ? events.begin() : events.end(), event);
  }
  return events;
}

Change judged(Change change, Threshold threshold) {
  change.is_past_threshold = threshold.is_passed_by(change.before, change.after);
  return change;
}

// A harness that runs for a fixed time enters a slower region less often.
void judge_regions(const SavedReport& before, const SavedReport& after, Comparison& result) {
  for (const auto& [name, was] : before.regions) {
    const auto found = after.regions.find(name);
    if (found == after.regions.end()) continue;
    const SavedRegion& is = found->second;
    const bool per_entry = was.entries != is.entries && was.entries != 0 && is.entries != 0;
    for (const Change& total : result.totals) {
      result.regions.push_back(judged({total.event,
                                       name,
                                       "",
                                       {was.counts.at(total.event), per_entry ? was.entries : 1},
                                       {is.counts.at(total.event), per_entry ? is.entries : 1}},
                                      result.threshold));
    }
  }
}

// By pair.
std::vector<Change> own_changes(const FunctionPairs& pairs, Both<const std::vector<SavedFunction>*> functions,
                                const std::string& event) {
  std::vector<Change> changes;
  changes.reserve(pairs.names.size());
  for (const FunctionName& function : pairs.names) changes.push_back({event, function.name, function.object});
  for (size_t side = 0; side < functions.size(); side++) {
    for (size_t index = 0; const SavedFunction& function : *functions[side]) {
      Change& change = changes[pairs.pair_of[side][index++]];
      (side == 0 ? change.before : change.after).count += function.counts.at(event);
    }
  }
  return changes;
}

// Of each scope: the first event that is past the threshold, or else has changed, and those that have changed
// more than twice as much.
void choose_telling(std::vector<Attribution>& attributions) {
  std::map<std::string, const Change*> leads;
  for (const Attribution& attribution : attributions) {
    const Change*& lead = leads[attribution.whole.name];
    if (lead == nullptr || (attribution.whole.is_past_threshold && !lead->is_past_threshold))
      lead = &attribution.whole;
  }
  for (Attribution& attribution : attributions) {
    const Change& whole = attribution.whole;
    const Change* lead = leads[whole.name];
    attribution.is_telling = &whole == lead || (whole.is_past_threshold == lead->is_past_threshold &&
                                                std::abs(whole.share()) > 2 * std::abs(lead->share()));
  }
}

void compare_functions(const SavedReport& before, const SavedReport& after, Comparison& result) {
  if (!before.functions || !after.functions) return;
  result.has_functions = true;
  const FunctionPairs pairs(*before.functions, *after.functions);
  const auto add = [&](const Change& whole, Both<const std::vector<SavedCall>*> calls,
                       const std::vector<Change>& own) {
    if (whole.size() != 0 && !calls[0]->empty() && !calls[1]->empty())
      result.attributions.push_back({whole, attribute(whole, pairs, calls, own)});
  };
  for (const Change& total : result.totals) {
    std::vector<Change> own = own_changes(pairs, {&*before.functions, &*after.functions}, total.event);
    add(total, {&before.calls, &after.calls}, own);
    std::erase_if(own, [](const Change& change) { return change.size() == 0; });
    std::ranges::sort(own, {}, [](const Change& change) {
      return std::tuple(-change.size(), std::string_view(change.name), std::string_view(change.object));
    });
    std::ranges::move(own, std::back_inserter(result.functions));
  }
  for (const Change& region : result.regions)
    add(region, {&before.regions.at(region.name).calls, &after.regions.at(region.name).calls}, {});
  choose_telling(result.attributions);
}

}  // namespace

Result<Comparison> Comparison::of(const SavedReport& before, const SavedReport& after, Threshold threshold) {
  const auto refusal = [&](std::string cause, std::string remedy) {
    return Error{fmt::format("cannot compare '{}' with '{}'", before.path, after.path), std::move(cause),
                 std::move(remedy)};
  };
  if (before.writer != after.writer)
    return refusal(fmt::format("{} wrote one, and {} the other", before.writer, after.writer),
                   "take both in the same way");
  const std::vector<std::string> events = common_events(before, after);
  if (events.empty() && !before.counts.empty())
    return refusal("they have no event in common", "take both with the same -e");

  Comparison result{before.path, after.path, threshold};
  result.warnings = warnings_for(before, after);
  for (const std::string& event : events) {
    if (after.modelled.contains(event)) result.modelled.insert(event);
    result.totals.push_back(
        judged({event, "", "", {before.counts.at(event)}, {after.counts.at(event)}}, threshold));
  }
  judge_regions(before, after, result);
  for (const auto& [name, time] : before.benchmarks) {
    if (const auto later = after.benchmarks.find(name); later != after.benchmarks.end())
      result.benchmarks.push_back(judged({kNanoseconds, name, "", time, later->second}, threshold));
  }
  compare_functions(before, after, result);
  return result;
}

bool Comparison::is_past_threshold() const {
  return std::ranges::any_of(std::array{&totals, &regions, &benchmarks}, [](const auto* changes) {
    return std::ranges::any_of(*changes, &Change::is_past_threshold);
  });
}

std::vector<std::string> Comparison::obstacles() const {
  std::vector<std::string> texts;
  for (const Warning& warning : warnings) {
    if (warning.rules_out_verdict) texts.push_back(warning.text);
  }
  return texts;
}

}  // namespace skidless::compare
