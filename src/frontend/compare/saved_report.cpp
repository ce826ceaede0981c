#include "frontend/compare/saved_report.h"

#include <fmt/core.h>

#include <cmath>

#include "frontend/compare/readers.h"
#include "frontend/report/stat_formats.h"

namespace skidless::compare {
namespace {

using nlohmann::json;

constexpr const char* kWriteAgain =
    "write it with `skidless stat --json -o FILE`, Google Benchmark or pytest-benchmark";
// A report has 6 levels. Copying or printing a value recurses.
constexpr int kMaxDepth = 64;

// Both harnesses write NaN and Infinity, which JSON lacks, in statistics that we do not read.
std::string with_null_for_non_numbers(std::string_view text) {
  std::string result;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); at++) {
    if (text[at] == '"') is_in_string = !is_in_string;
    if (text[at] == '\\' && at + 1 < text.size()) result += text[at++];
    const size_t start = at + (text[at] == '-' ? 1 : 0);
    const std::string_view word = text.substr(start).starts_with("NaN") ? "NaN" : "Infinity";
    if (!is_in_string && text.substr(start).starts_with(word)) {
      result += "null";
      at = start + word.size() - 1;
    } else {
      result += text[at];
    }
  }
  return result;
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
    const auto has = [&](const char* key) { return root.contains(key) && !nests_too_deep(root); };
    if (has("benchmarks") && has("context")) return read_google_benchmark(root);
    if (has("benchmarks") && has("machine_info")) return read_pytest_benchmark(root);
    if (!has("format_version"))
      throw Malformed{"it is JSON, but no report of skidless stat, Google Benchmark or pytest-benchmark"};
    if (const uint64_t version = count_in(root["format_version"], "\"format_version\"");
        version > report::kStatFormatVersion) {
      return Error{.cause = fmt::format("it has format {}, which is newer than this skidless's {}", version,
                                        report::kStatFormatVersion),
                   .remedy = "compare with the skidless that wrote it"};
    }
    return read_stat_report(root);
  } catch (const json::parse_error& error) {
    return Error{"", describe(error, text), kWriteAgain};
  } catch (const json::out_of_range&) {
    return Error{"", "it has a number that is too large", kWriteAgain};
  } catch (const Malformed& malformed) {
    return Error{"", malformed.cause, kWriteAgain};
  }
}

}  // namespace

const json& member(const json& object, const char* key) {
  static const json missing;
  const auto found = object.find(key);
  return found != object.end() ? *found : missing;
}

const json& list_in(const json& object, const char* key) {
  const json& list = member(object, key);
  if (!list.is_array() && !list.is_null()) throw Malformed{fmt::format("\"{}\" is not a list", key)};
  return list;
}

std::string text_in(const json& object, const char* key) {
  const json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

// Programs that rewrite JSON may spell 1000000 as 1e6 or 1000000.0, which is exact up to 2^53.
uint64_t count_in(const json& value, std::string_view what) {
  if (value.is_number_unsigned()) return value;
  const double number = value.is_number_float() ? value.get<double>() : -1;
  if (number >= 0 && number < 0x1p53 && number == std::floor(number)) return static_cast<uint64_t>(number);
  throw Malformed{fmt::format("{} is {}, not a whole number from 0 to 2^64", what,
                              value.is_null() ? "missing" : value.dump(-1, ' ', true).substr(0, 40))};
}

Result<SavedReport> SavedReport::read(const std::string& path) {
  const auto text = read_text_file(path);
  auto report = text ? parse(with_null_for_non_numbers(*text)) : text.error();
  if (!report)
    return Error{fmt::format("cannot read the report '{}'", path), report.error().cause,
                 report.error().remedy};
  report->path = path;
  return report;
}

}  // namespace skidless::compare
