#include <nlohmann/json.hpp>

#include "frontend/compare/comparison.h"

namespace skidless::compare {
namespace {

using Json = nlohmann::ordered_json;

// Raised when a key goes or changes its meaning.
constexpr int kFormatVersion = 1;

enum class Of : uint8_t { Total, Region, Benchmark, Function };

void add_sums(const Change& change, Json& entry) {
  const uint64_t before = change.before.count;
  const uint64_t after = change.after.count;
  entry["old"] = before;
  entry["new"] = after;
  entry["change"] = after >= before ? Json(after - before) : Json(static_cast<int64_t>(after - before));
}

Json means_of(const Change& change) {
  return {{"old", static_cast<double>(change.before.value())},
          {"new", static_cast<double>(change.after.value())},
          {"change", static_cast<double>(change.growth())}};
}

// Infinity becomes null.
double percent_in(const Change& change) { return static_cast<double>(100 * change.share()); }

Json list_of(const std::vector<Change>& changes, Of what) {
  Json list = Json::array();
  for (const Change& change : changes) {
    Json& entry = list.emplace_back();
    if (what != Of::Total) entry["name"] = change.name;
    if (what == Of::Function) entry["object"] = change.object;
    entry["event"] = change.event;
    what == Of::Benchmark ? entry.update(means_of(change)) : add_sums(change, entry);
    if (what == Of::Region && change.is_mean()) entry["per_entry"] = means_of(change);
    entry["percent"] = percent_in(change);
    if (what != Of::Function) entry["past_threshold"] = change.is_past_threshold;
  }
  return list;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json causes_of(const Comparison& comparison) {
  Json list = Json::array();
  for (const Attribution& attribution : comparison.attributions) {
    for (const Step& step : attribution.steps) {
      if (!step.is_cause) continue;
      Json& entry = list.emplace_back(Json{{"region", text_or_null(attribution.whole.name)},
                                           {"event", step.change.event},
                                           {"caller", text_or_null(step.caller)},
                                           {"callee", text_or_null(step.change.name)},
                                           {"file", text_or_null(step.file)},
                                           {"line", step.line},
                                           {"old_calls", step.calls.before.count},
                                           {"new_calls", step.calls.after.count}});
      add_sums(step.change, entry);
      if (step.change.is_mean()) entry["per_entry"] = means_of(step.change);
    }
  }
  return list;
}

}  // namespace

std::string as_json(const Comparison& comparison) {
  Json warnings = Json::array();
  for (const Warning& warning : comparison.warnings) warnings.push_back(warning.text);
  const Json json{
      {"format_version", kFormatVersion},
      {"old_file", comparison.old_path},
      {"new_file", comparison.new_path},
      {"threshold_percent", comparison.threshold.percent()},
      {"past_threshold", comparison.is_past_threshold()},
      {"comparable", comparison.obstacles().empty()},
      {"events", list_of(comparison.totals, Of::Total)},
      {"regions", list_of(comparison.regions, Of::Region)},
      {"benchmarks", list_of(comparison.benchmarks, Of::Benchmark)},
      {"functions", comparison.has_functions ? list_of(comparison.functions, Of::Function) : Json()},
      {"causes", causes_of(comparison)},
      {"modelled", comparison.modelled},
      {"warnings", warnings}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace skidless::compare
