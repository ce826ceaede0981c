// The files of /proc and /sys by which a program would learn of the host.
#pragma once

#include <optional>
#include <string>

#include "tools/hermetic/caller.h"

namespace skidless::hermetic {

inline constexpr uint64_t kMemorySize = 8 * kGiB;
inline constexpr uint64_t kFreeMemory = 6 * kGiB;

// Answers a call whose path is hidden or has fixed contents. Otherwise, if the path holds ids, points the
// call at `real_path`, which has the kernel's.
std::optional<long> path_stand_in(const Caller& caller, Call& call, std::string& real_path);

}  // namespace skidless::hermetic
