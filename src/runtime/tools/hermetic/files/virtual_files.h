// The hermetic layer of the path overlay: the files of /proc and /sys by which a program would learn of the
// host.
#pragma once

#include "runtime/guest/overlay/layer.h"
#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

inline constexpr uint64_t kMemorySize = 8 * kGiB;
inline constexpr uint64_t kFreeMemory = 6 * kGiB;
// What a process is said to occupy.
inline constexpr uint64_t kProcessSize = 64 * kMiB;

// Outside the directories of processes, and inside them.
guest::VirtualFile machine_file(const Caller& caller, const guest::SystemPath& path);
guest::VirtualFile task_file(const Caller& caller, const guest::SystemPath& path);

// A path in /proc, with the ids that the guest sees.
std::string shown_proc_path(const IdTable& ids, std::string_view path);
// The name under which a directory of /proc or /sys lists one of the host's entries. Empty if it is hidden.
std::string listed_name(const Caller& caller, const guest::SystemPath& directory, const std::string& name);

}  // namespace skidless::hermetic
