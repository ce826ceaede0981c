#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "frontend/compare/comparison.h"

namespace skidless::compare {
namespace {

using Settings = std::map<std::string, std::string>;

bool ran_google_benchmark(const SavedReport& report) {
  return report.functions && report.regions.empty() &&
         std::ranges::any_of(*report.functions, [](const SavedFunction& function) {
           return function.name.name.starts_with("benchmark::State::StartKeepRunning(");
         });
}

// What only the old run has may be missing because the new one broke. What only the new one has is just new.
void warn_of_one(const SavedReport& report, const SavedReport& other, bool is_old,
                 std::vector<Warning>& warnings) {
  const auto warn = [&](std::string_view what, bool rules_out_verdict) {
    warnings.push_back({fmt::format("'{}' {}", report.path, what), rules_out_verdict});
  };
  const auto warn_of_lonely = [&](std::string_view kind, const auto& own, const auto& others) {
    for (const auto& [name, value] : own) {
      if (!others.contains(name) && !other.failed_benchmarks.contains(name))
        warn(fmt::format("alone has the {} '{}', which is not compared", kind, name), is_old);
    }
  };
  if (!report.is_hermetic)
    warn("was taken without --hermetic, so its counts depend on the machine and the moment",
         other.is_hermetic);
  if (!report.succeeded) warn("is of a command that failed", true);
  if (!report.is_whole) warn("has incomplete or approximate counts", true);
  if (report.counts.empty() && report.benchmarks.empty()) warn("has no benchmark that ran", true);
  for (const std::string& name : report.failed_benchmarks)
    warn(fmt::format("has an error in the benchmark '{}'", name), true);
  if (!report.functions && other.functions)
    warn("was taken without --by-function, so no function can be named", false);
  for (const auto& [event, count] : report.counts) {
    if (!other.counts.contains(event))
      warn(fmt::format("alone has the event {}, which is not compared", event), false);
  }
  warn_of_lonely("region", report.regions, other.regions);
  warn_of_lonely("benchmark", report.benchmarks, other.benchmarks);
  for (const auto& [name, region] : report.regions) {
    const auto twin = other.regions.find(name);
    if (twin != other.regions.end() && region.unfinished > twin->second.unfinished)
      warn(fmt::format("has more entries of the region '{}' that never ended", name), true);
  }
}

void warn_of_settings(std::string_view kind, const Settings& before, const Settings& after,
                      std::vector<Warning>& warnings) {
  if (before.empty() || after.empty()) return;
  std::map<std::string, std::array<std::string, 2>> settings;
  for (const auto& [key, value] : before) settings[key] = {value, "none"};
  for (const auto& [key, value] : after)
    settings.try_emplace(key, std::array<std::string, 2>{"none"}).first->second[1] = value;
  for (const auto& [key, values] : settings) {
    if (values[0] != values[1])
      warnings.push_back(
          {fmt::format("the {} settings differ in {}: {} and {}", kind, key, values[0], values[1]), true});
  }
}

}  // namespace

std::vector<Warning> warnings_for(const SavedReport& before, const SavedReport& after) {
  std::vector<Warning> warnings;
  if (before.counting_rules != after.counting_rules) {
    warnings.push_back(
        {fmt::format("the counting rules differ: {} and {}; take both with one version of skidless",
                     before.counting_rules, after.counting_rules),
         true});
  }
  if (before.command != after.command)
    warnings.push_back({fmt::format("the commands differ: {} and {}", before.command, after.command)});
  if (before.scope != after.scope)
    warnings.push_back({fmt::format("the scopes differ: '{}' and '{}'", before.scope, after.scope), true});
  if (ran_google_benchmark(after)) {
    warnings.push_back(
        {"Google Benchmark gives slower code fewer iterations, so these counts can fall as it "
         "gets slower; compare the files that --benchmark_out writes",
         true});
  }
  warn_of_settings("hermetic", before.hermetic_settings, after.hermetic_settings, warnings);
  warn_of_settings("model", before.model_settings, after.model_settings, warnings);
  warn_of_one(before, after, true, warnings);
  warn_of_one(after, before, false, warnings);
  return warnings;
}

}  // namespace skidless::compare
