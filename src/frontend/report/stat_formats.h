// The three forms of the report. docs/guide/stat.md promises their layout.
#pragma once

#include <string>
#include <string_view>

#include "frontend/report/stat_report.h"

namespace skidless::report {

// Raised when a JSON key goes or changes its meaning. A new key does not raise it.
inline constexpr int kStatFormatVersion = 1;

// perf's word for an event that never had a counter.
inline constexpr std::string_view kNotCounted = "<not counted>";

std::string stat_table(const StatReport& report);
std::string stat_csv(const StatReport& report, std::string_view separator);
std::string stat_json(const StatReport& report);

}  // namespace skidless::report
