#include "frontend/compare/saved_report.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "frontend/report/stat_formats.h"

namespace skidless::compare {
namespace {

using nlohmann::json;

constexpr const char* kWriteAgain = "write it with `skidless stat --json -o FILE`";
// A report has 4 levels. Copying or printing a value recurses.
constexpr int kMaxDepth = 64;

// Thrown by what reads a part of the report.
struct Malformed {
  std::string cause;
};

// Null if it is missing.
const json& member(const json& object, const char* key) {
  static const json missing;
  const auto found = object.find(key);
  return found != object.end() ? *found : missing;
}

// Programs that rewrite JSON may spell 1000000 as 1e6 or 1000000.0, which is exact up to 2^53.
uint64_t count_in(const json& value, std::string_view what) {
  if (value.is_number_unsigned()) return value;
  const double number = value.is_number_float() ? value.get<double>() : -1;
  if (number >= 0 && number < 0x1p53 && number == std::floor(number)) return static_cast<uint64_t>(number);
  throw Malformed{fmt::format("{} is {}, not a whole number from 0 to 2^64", what,
                              value.is_null() ? "missing" : value.dump(-1, ' ', true).substr(0, 40))};
}

EventCounts counts_in(const json& owner, std::string_view whose) {
  const json& object = member(owner, "counts");
  if (!object.is_object() || object.empty()) throw Malformed{fmt::format("{} has no \"counts\"", whose)};
  EventCounts counts;
  for (const auto& [event, value] : object.items())
    counts[event] = count_in(value, fmt::format("the count of {} in {}", event, whose));
  return counts;
}

// Calls `take` with each entry's name, the entry, and its counts.
template <typename Take>
void for_each_named(const json& root, const char* key, const EventCounts& events, Take take) {
  const json& list = member(root, key);
  if (!list.is_array() && !list.is_null()) throw Malformed{fmt::format("\"{}\" is not a list", key)};
  for (const json& entry : list) {
    const json& name = member(entry, "name");
    if (!name.is_string()) throw Malformed{fmt::format("one of the {} has no name", key)};
    const std::string whose = fmt::format("'{}'", name.get<std::string>());
    const EventCounts counts = counts_in(entry, whose);
    for (const auto& [event, total] : events) {
      if (!counts.contains(event)) throw Malformed{fmt::format("{} has no count of {}", whose, event)};
    }
    take(name.get<std::string>(), entry, counts);
  }
}

void add(EventCounts& sum, const EventCounts& more) {
  for (const auto& [event, count] : more) sum[event] += count;
}

SavedReport report_in(const json& root) {
  SavedReport report{.counting_rules = count_in(member(root, "counting_rules"), "\"counting_rules\""),
                     .command = member(root, "command").dump(),
                     .succeeded = member(root, "exit_status") == 0,
                     .is_whole = member(root, "complete") != false && member(root, "approximate") != true,
                     .counts = counts_in(root, "the report")};
  for (const auto& [key, value] : member(root, "hermetic").items())
    report.hermetic_settings[key] = value.dump();
  for (const auto& [key, value] : member(root, "model").items()) report.model_settings[key] = value.dump();
  for (const json& event : member(root, "modelled")) {
    if (event.is_string()) report.modelled.insert(event);
  }
  for_each_named(root, "regions", report.counts,
                 [&](const std::string& name, const json& /*entry*/, const EventCounts& counts) {
                   add(report.regions[name], counts);
                 });
  if (root.contains("functions")) report.functions.emplace();
  for_each_named(root, "functions", report.counts,
                 [&](const std::string& name, const json& entry, const EventCounts& counts) {
                   const json& object = member(entry, "object");
                   const std::string path = object.is_string() ? object.get<std::string>() : "";
                   add((*report.functions)[{name, path.substr(path.rfind('/') + 1)}], counts);
                 });
  return report;
}

std::string describe(const json::parse_error& error, std::string_view text) {
  if (error.byte > text.size()) return "it ends in the middle: it has been truncated";
  if (text.substr(0, 2).find('\0') != std::string_view::npos)
    return "it is binary, or UTF-16 without a byte-order mark";
  const std::string_view before = text.substr(0, error.byte - 1);
  return fmt::format("it is not JSON in UTF-8 or UTF-16: line {} has a fault",
                     std::ranges::count(before, '\n') + 1);
}

bool nests_too_deep(const json& value, int depth = 0) {
  return depth > kMaxDepth ||
         (value.is_structured() && std::any_of(value.begin(), value.end(), [&](const json& inner) {
            return nests_too_deep(inner, depth + 1);
          }));
}

Result<SavedReport> parse(const std::string& text) {
  if (text.find_first_not_of(" \t\r\n\xef\xbb\xbf") == std::string::npos)
    return Error{"", "it is empty", kWriteAgain};
  try {
    const json root = json::parse(text);
    if (!root.is_object() || !root.contains("format_version") || nests_too_deep(root))
      throw Malformed{"it is JSON, but no report of skidless stat"};
    if (const uint64_t version = count_in(root["format_version"], "\"format_version\"");
        version > report::kStatFormatVersion) {
      return Error{.cause = fmt::format("it has format {}, which is newer than this skidless's {}", version,
                                        report::kStatFormatVersion),
                   .remedy = "compare with the skidless that wrote it"};
    }
    return report_in(root);
  } catch (const json::parse_error& error) {
    return Error{"", describe(error, text), kWriteAgain};
  } catch (const json::out_of_range&) {
    return Error{"", "it has a number that is too large", kWriteAgain};
  } catch (const Malformed& malformed) {
    return Error{"", malformed.cause, kWriteAgain};
  }
}

}  // namespace

Result<SavedReport> SavedReport::read(const std::string& path) {
  const auto text = read_text_file(path);
  auto report = text ? parse(*text) : text.error();
  if (!report)
    return Error{fmt::format("cannot read the report '{}'", path), report.error().cause,
                 report.error().remedy};
  report->path = path;
  return report;
}

}  // namespace skidless::compare
