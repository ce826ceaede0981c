// The records that tell a profiler whose code a sample is in.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

void report_fork(const Task& parent, const Task& child);
void report_exit(const Task& task);
void report_name(const Visit& visit, bool by_exec);
void report_mapping(const Visit& visit, const guest::MappingChange& change);

}  // namespace skidless::serve
