// The records that tell a profiler whose code a sample is in.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

void report_fork(const Task& parent, const Task& child);
void report_exit(const Task& task);
void report_name(const LockedCaller& locked, bool by_exec);
void report_mapping(const LockedCaller& locked, const guest::MappingChange& change);

// Of an ELF file. Empty if it has none, or one that is too long for an MMAP2 record.
std::vector<uint8_t> build_id_of(int fd);

}  // namespace skidless::serve
