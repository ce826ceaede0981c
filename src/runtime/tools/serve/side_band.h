// The records that tell a profiler whose code a sample is in.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

void report_fork(const Task& parent, const Task& child);
void report_exit(const Task& task);
void report_name(const LockedCaller& locked, bool by_exec);
void report_mapping(const LockedCaller& locked, const guest::MappingChange& change);

}  // namespace skidless::serve
