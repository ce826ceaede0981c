#pragma once

#include <string>
#include <vector>

#include "frontend/report/stat_report.h"

namespace skidless::report {

// What a reader must know before trusting the counts: one printable line for each thing.
std::vector<std::string> caveats(const StatReport& report);
// The last paragraph of a table: how the program ended, the caveats, and `more` of them.
std::string remarks(const StatReport& report, std::span<const std::string> more = {});

}  // namespace skidless::report
