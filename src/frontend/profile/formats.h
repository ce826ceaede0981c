// A name or a path can hold any bytes. In each of these it stays text: see printable().
#pragma once

#include <string>

#include "frontend/profile/profile.h"
#include "frontend/report/stat_report.h"

namespace skidless::profile {

// The hottest functions of each event.
std::string table(const Profile& profile);

// These two show the first event.
std::string folded_stacks(const Profile& profile);
std::string flame_graph(const Profile& profile);

std::string callgrind(const Profile& profile);

// Each function's own counts, with the code that is inlined in it, for `skidless stat`.
std::vector<report::FunctionCounts> counts_by_function(const Profile& profile);

}  // namespace skidless::profile
