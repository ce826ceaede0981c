#include <fmt/core.h>

#include "base/text.h"
#include "frontend/compare/readers.h"

namespace skidless::compare {
namespace {

using nlohmann::json;

EventCounts counts_in(const json& owner, const char* key, std::string_view whose, const EventCounts& events) {
  const json& object = member(owner, key);
  if (!object.is_object() || object.empty()) throw Malformed{fmt::format("{} has no \"{}\"", whose, key)};
  EventCounts counts;
  for (const auto& [event, value] : object.items())
    counts[event] = count_in(value, fmt::format("the count of {} in {}", event, whose));
  for (const auto& [event, total] : events) {
    if (!counts.contains(event)) throw Malformed{fmt::format("{} has no count of {}", whose, event)};
  }
  return counts;
}

uint64_t count_or_zero(const json& owner, const char* key) {
  return member(owner, key).is_null() ? 0 : count_in(owner[key], fmt::format("\"{}\"", key));
}

std::optional<size_t> index_or_none(const json& owner, const char* key, size_t size) {
  if (member(owner, key).is_null()) return {};
  const uint64_t index = count_or_zero(owner, key);
  if (index >= size) throw Malformed{fmt::format("a \"{}\" is {}, which names nothing", key, index)};
  return index;
}

size_t function_in(const json& owner, const char* key, const SavedReport& report) {
  const auto index = index_or_none(owner, key, report.functions ? report.functions->size() : 0);
  if (!index) throw Malformed{fmt::format("a \"{}\" is missing", key)};
  return *index;
}

std::string name_in(const json& entry, const char* list) {
  if (!member(entry, "name").is_string()) throw Malformed{fmt::format("one of the {} has no name", list)};
  return entry["name"];
}

void add_calls(const json& owner, const SavedReport& report, std::vector<SavedCall>& calls) {
  for (const json& call : list_in(owner, "calls")) {
    calls.push_back(
        {member(call, "caller").is_null() ? std::nullopt : std::optional(function_in(call, "caller", report)),
         function_in(call, "callee", report), text_in(call, "file"), count_or_zero(call, "line"),
         count_or_zero(call, "calls"), counts_in(call, "inclusive", "a call", report.counts)});
  }
}

void add_functions(const json& root, SavedReport& report) {
  if (!root.contains("functions")) return;
  std::vector<SavedFunction>& functions = report.functions.emplace();
  for (const json& entry : list_in(root, "functions")) {
    const std::string name = name_in(entry, "functions");
    const std::string path = text_in(entry, "object");
    functions.push_back({{name, std::string(base_name(path))},
                         counts_in(entry, "counts", fmt::format("'{}'", name), report.counts)});
  }
  add_calls(root, report, report.calls);
  for (const json& stack : list_in(root, "stacks")) {
    report.stacks.push_back({index_or_none(stack, "parent", report.stacks.size()),
                             function_in(stack, "function", report),
                             counts_in(stack, "inclusive", "a stack", report.counts)});
  }
}

void add_regions(const json& root, SavedReport& report) {
  for (const json& entry : list_in(root, "regions")) {
    const std::string name = name_in(entry, "regions");
    SavedRegion& region = report.regions[name];
    for (const auto& [event, count] : counts_in(entry, "counts", fmt::format("'{}'", name), report.counts))
      region.counts[event] += count;
    region.entries += count_or_zero(entry, "entries");
    region.unfinished += count_or_zero(entry, "unfinished");
    if (report.functions) add_calls(entry, report, region.calls);
  }
}

}  // namespace

SavedReport read_stat_report(const json& root) {
  SavedReport report{.counting_rules = count_in(member(root, "counting_rules"), "\"counting_rules\""),
                     .command = member(root, "command").dump(),
                     .scope = text_in(root, "scope"),
                     .is_hermetic = !member(root, "hermetic").empty(),
                     .succeeded = member(root, "exit_status") == 0,
                     .is_whole = member(root, "complete") != false && member(root, "approximate") != true,
                     .counts = counts_in(root, "counts", "the report", {})};
  for (const auto& [key, value] : member(root, "hermetic").items())
    report.hermetic_settings[key] = value.dump();
  for (const auto& [key, value] : member(root, "model").items()) report.model_settings[key] = value.dump();
  for (const json& event : member(root, "modelled")) {
    if (event.is_string()) report.modelled.insert(event);
  }
  add_functions(root, report);
  add_regions(root, report);
  return report;
}

}  // namespace skidless::compare
