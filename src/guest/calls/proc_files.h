// Makes the process's folder in /proc describe the guest, and not the runtime.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "guest/thread.h"

namespace skidless::guest {

// The files of /proc/PID that the calls below may answer for. Any other path passes unchanged.
inline constexpr std::array<std::string_view, 7> kDisguisedNames{"exe",     "maps",    "smaps", "mem",
                                                                 "cmdline", "environ", "auxv"};

// Where a call has its path. The folder's descriptor comes before it, and open's flags after it.
struct PathArgument {
  size_t path;
  bool has_folder = false;
};

long open_call(Thread& thread, const Call& call, PathArgument argument);
// For the calls that only look at what a path names.
long path_call(Thread& thread, const Call& call, PathArgument argument);

// If `path` is the exe link of a translated process, another path that leads to its program.
std::optional<std::string> program_behind_exe_link(Thread& thread, int folder, const std::string& path);

// If `fd` is open on /proc/self/NAME, or on NAME of one of this process's threads, that name.
std::optional<std::string> own_proc_entry(Thread& thread, int fd);

}  // namespace skidless::guest
