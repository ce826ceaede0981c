#pragma once

#include <string>
#include <vector>

#include "report/stat_report.h"

namespace skidless::report {

// What a reader must know before trusting the counts: one printable line for each thing.
std::vector<std::string> caveats(const StatReport& report);

}  // namespace skidless::report
