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

// `skidless run` keeps a folder with these two in it, and a path of the real system leads there.
inline constexpr std::string_view kDevicesFolder = "devices";
inline constexpr std::string_view kSysctlFolder = "sysctl";
inline constexpr std::string_view kRealDevicesFolder = "/sys/bus/event_source/devices";
inline constexpr std::string_view kRealSysctlFolder = "/proc/sys/kernel";

// The `cpu` PMU, relative to the devices folder.
std::vector<SystemFile> cpu_pmu_files(const CpuModel& cpu);
// Sysctls, with the values that clients need where the kernel has none.
std::vector<SystemFile> sysctl_files();

// Where in the folder a path of the real system might have a stand-in.
std::optional<std::string> stand_in_for(std::string_view path);

}  // namespace skidless::perf
