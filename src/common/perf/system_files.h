// The files in /sys and /proc by which clients find a PMU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/perf/cpu_model.h"

namespace skidless::perf {

struct SystemFile {
  std::string name;
  std::string text;
};

// `skidless run` keeps a directory with these two in it, and a path of the real system leads there.
inline constexpr std::string_view kDevicesDirectory = "devices";
inline constexpr std::string_view kSysctlDirectory = "sysctl";
inline constexpr std::string_view kRealDevicesDirectory = "/sys/bus/event_source/devices";
inline constexpr std::string_view kRealSysctlDirectory = "/proc/sys/kernel";

// The `cpu` PMU, relative to the devices directory.
std::vector<SystemFile> cpu_pmu_files(const CpuModel& cpu);
// Sysctls, with the values that clients need where the kernel has none.
std::vector<SystemFile> sysctl_files();

// Where in the directory a path of the real system might have a virtual file.
std::optional<std::string> virtual_file_for(std::string_view path);

}  // namespace skidless::perf
