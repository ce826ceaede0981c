// The three forms of the report. docs/guide/stat.md promises their layout.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/report/stat_report.h"

namespace skidless::report {

// Raised when a JSON key goes or changes its meaning. A new key does not raise it.
inline constexpr int kStatFormatVersion = 1;

// perf's word for an event that never had a counter.
inline constexpr std::string_view kNotCounted = "<not counted>";

std::string stat_table(const StatReport& report);
std::string stat_csv(const StatReport& report, std::string_view separator);
std::string stat_json(const StatReport& report);

// For -I, as each interval ends. `length` is the time since the one before.
std::string interval_table(const Interval& interval, const StatReport& report);
std::string interval_csv(const Interval& interval, std::chrono::nanoseconds length, const StatReport& report,
                         std::string_view separator);

// What a reader must know before trusting the counts: one printable line for each thing.
std::vector<std::string> caveats(const StatReport& report);
// The last paragraph of a table: how the program ended, the caveats, and `more` of them.
std::string remarks(const StatReport& report, std::span<const std::string> more = {});

}  // namespace skidless::report
