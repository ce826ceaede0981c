// A name or a path can hold any bytes. In each of these it stays text: see printable().
#pragma once

#include <string>

#include "frontend/profile/modules.h"
#include "frontend/profile/profile.h"
#include "frontend/report/stat_report.h"

namespace skidless::profile {

// Python's or JavaScript's, which runs any function of the program.
bool is_interpreter_loop(const Function& function);
// What gives names to the code of a JIT or an interpreter, if much of the profile lacks them.
std::optional<std::string> hint_for_names(const Profile& profile);

// These two show the first event.
std::string folded_stacks(const Profile& profile);
std::string flame_graph(const Profile& profile);

// See callgrind.h for more ways.
std::string callgrind(const Profile& profile);

// Of each function that the profile's arcs lead to.
std::map<FunctionId, ArcCounts> inclusive_counts(const Profile& profile);

// Gives the report each function's counts, with the code that is inlined in it, and the calls.
void add_functions(const Profile& profile, const Modules& modules, const run_shm::RegionTable& regions,
                   report::StatReport& report);

}  // namespace skidless::profile
