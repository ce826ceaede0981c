// The JSON of Google Benchmark and of pytest-benchmark. In a hermetic run their timings are exact.
#include <fmt/core.h>

#include <cmath>

#include "frontend/compare/readers.h"

namespace skidless::compare {
namespace {

using nlohmann::json;

// Neither harness writes a more direct sign of a hermetic run.
constexpr std::string_view kHermeticHost = "skidless";
// Times are kept in picoseconds, which drops the noise of their conversion to seconds and to text.
constexpr uint64_t kPartsOfNanosecond = 1000;

double nanoseconds_in(const json& value, std::string_view unit, std::string_view benchmark) {
  static const std::map<std::string_view, double> units{{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  const auto found = units.find(unit);
  if (found == units.end()) throw Malformed{fmt::format("'{}' has no known unit of time", benchmark)};
  const double time = value.is_number() ? value.get<double>() * found->second : -1;
  if (time < 0 || time > 1e15) throw Malformed{fmt::format("'{}' has no time from 0 to 10^6 s", benchmark)};
  return time;
}

Amount amount_of(double nanoseconds) {
  return {static_cast<uint64_t>(std::llround(nanoseconds * kPartsOfNanosecond)), kPartsOfNanosecond};
}

std::string benchmark_name(const json& entry, const char* key) {
  std::string name = text_in(entry, entry.contains(key) ? key : "name");
  if (name.empty()) throw Malformed{"one of the benchmarks has no name"};
  return name;
}

}  // namespace

SavedReport read_google_benchmark(const json& root) {
  SavedReport report{.writer = "Google Benchmark",
                     .is_hermetic = text_in(root["context"], "host_name") == kHermeticHost};
  // Repetitions have a row each, or one for their mean, or both.
  std::map<std::string, std::pair<double, double>> sum_and_rows;
  for (const json& entry : list_in(root, "benchmarks")) {
    const std::string name = benchmark_name(entry, "run_name");
    if (member(entry, "error_occurred") == true) {
      report.failed_benchmarks.insert(name);
    } else if (member(entry, "skipped") != true &&
               (member(entry, "run_type") != "aggregate" || member(entry, "aggregate_name") == "mean")) {
      auto& [sum, rows] = sum_and_rows[name];
      sum += nanoseconds_in(member(entry, "real_time"), text_in(entry, "time_unit"), name);
      rows++;
    }
  }
  for (const auto& [name, time] : sum_and_rows) {
    if (!report.failed_benchmarks.contains(name))
      report.benchmarks[name] = amount_of(time.first / time.second);
  }
  return report;
}

SavedReport read_pytest_benchmark(const json& root) {
  SavedReport report{.writer = "pytest-benchmark",
                     .is_hermetic = text_in(root["machine_info"], "node") == kHermeticHost};
  for (const json& entry : list_in(root, "benchmarks")) {
    const std::string name = benchmark_name(entry, "fullname");
    // The median would miss work that only some of the rounds do.
    report.benchmarks[name] = amount_of(nanoseconds_in(member(member(entry, "stats"), "mean"), "s", name));
  }
  return report;
}

}  // namespace skidless::compare
