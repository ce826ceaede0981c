// The lowest layer of the overlay: it makes /proc describe the guest, and not the runtime.
#pragma once

#include <sys/resource.h>

#include <optional>
#include <string>

#include "runtime/guest/overlay/layer.h"

namespace skidless::guest {

VirtualFile look_up_proc_file(Thread& thread, const SystemPath& path);
// Whether that may answer for a file with this last component.
bool is_proc_file_name(std::string_view name);

// Whether the process or thread is one of a run's.
bool runs_runtime(Thread& thread, int pid);

// The text of /proc/PID/limits, with each limit as `edit` returns it.
std::string edit_limits(std::string_view text, const std::function<rlimit(int resource, rlimit)>& edit);

// If the overlay leads `path` elsewhere, as from the exe link of a translated process to its program, the
// path that the kernel needs.
std::optional<std::string> program_behind_exe_link(Thread& thread, int directory, const std::string& path);

// If `fd` is open on /proc/self/NAME, or on NAME of one of this process's threads, that name.
std::optional<std::string> own_proc_entry(Thread& thread, int fd);

}  // namespace skidless::guest
