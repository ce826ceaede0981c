#include <nlohmann/json.hpp>

#include "frontend/compare/comparison.h"

namespace skidless::compare {
namespace {

using Json = nlohmann::ordered_json;

// Raised when a key goes or changes its meaning.
constexpr int kFormatVersion = 1;

enum class Of : uint8_t { Total, Region, Function };

Json list_of(const std::vector<Change>& changes, Of what) {
  Json list = Json::array();
  for (const Change& change : changes) {
    Json& entry = list.emplace_back();
    if (what != Of::Total) entry["name"] = change.name;
    if (what == Of::Function) entry["object"] = change.object;
    entry["event"] = change.event;
    entry["old"] = change.before;
    entry["new"] = change.after;
    const bool grew = change.after >= change.before;
    entry["change"] = grew ? Json(change.size()) : Json(static_cast<int64_t>(-change.size()));
    const double share =
        static_cast<double>(change.size()) / static_cast<double>(std::max<uint64_t>(change.before, 1));
    entry["percent"] = change.before == 0 && change.after != 0 ? Json() : Json((grew ? 100 : -100) * share);
    if (what != Of::Function) entry["past_threshold"] = change.is_past_threshold;
  }
  return list;
}

}  // namespace

std::string as_json(const Comparison& comparison) {
  const Json json{
      {"format_version", kFormatVersion},
      {"old_file", comparison.old_path},
      {"new_file", comparison.new_path},
      {"threshold_percent", comparison.threshold.percent()},
      {"past_threshold", comparison.is_past_threshold()},
      {"events", list_of(comparison.totals, Of::Total)},
      {"regions", list_of(comparison.regions, Of::Region)},
      {"functions", comparison.has_functions ? list_of(comparison.functions, Of::Function) : Json()},
      {"modelled", comparison.modelled},
      {"warnings", comparison.warnings}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace skidless::compare
