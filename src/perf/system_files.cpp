#include "perf/system_files.h"

#include <fmt/core.h>

#include "perf/attributes.h"

namespace skidless::perf {
namespace {

// What follows `folder` in `path`, if it lies there.
std::optional<std::string_view> below(std::string_view path, std::string_view folder) {
  if (!path.starts_with(folder) || (path.size() > folder.size() && path[folder.size()] != '/'))
    return std::nullopt;
  return path.substr(folder.size());
}

}  // namespace

std::vector<SystemFile> cpu_pmu_files(Vendor vendor) {
  std::vector<SystemFile> files{
      {"cpu/type", fmt::format("{}", int{PERF_TYPE_RAW})},
      {"cpu/rdpmc", "1"},
      {"cpu/perf_event_mux_interval_ms", "1"},
      {"cpu/caps/pmu_name", "skidless"},
      {"cpu/caps/max_precise", "3"},
      {"cpu/caps/branches", fmt::format("{}", pmu::BranchStack::kDepth)},
      {"cpu/format/event", vendor == Vendor::Amd ? "config:0-7,32-35" : "config:0-7"},
      {"cpu/format/umask", "config:8-15"},
      {"cpu/format/edge", "config:18"},
      {"cpu/format/inv", "config:23"},
      {"cpu/format/cmask", "config:24-31"},
      {"cpu/format/ldlat", "config1:0-15"},
      {"cpu/format/no_freeze", "config2:0"}};
  for (const RawCode& code : raw_codes(vendor)) {
    if (code.alias.empty()) continue;
    std::string text = fmt::format("event={:#04x}", code.config & 0xff);
    if (code.config > 0xff) text += fmt::format(",umask={:#04x}", code.config >> 8);
    files.push_back({fmt::format("cpu/events/{}", code.alias), text});
  }
  return files;
}

std::vector<SystemFile> sysctl_files() {
  return {{"perf_event_paranoid", "2"},
          {"perf_event_max_sample_rate", fmt::format("{}", kMaxSampleRate)},
          {"perf_event_max_stack", fmt::format("{}", kMaxStack)},
          {"perf_event_mlock_kb", "516"}};
}

std::optional<std::string> stand_in_for(std::string_view path) {
  if (const auto rest = below(path, kRealDevicesFolder)) return fmt::format("{}{}", kDevicesFolder, *rest);
  if (const auto rest = below(path, "/sys/devices/cpu"))
    return fmt::format("{}/cpu{}", kDevicesFolder, *rest);
  if (const auto rest = below(path, kRealSysctlFolder); rest && rest->starts_with("/perf_event_")) {
    return fmt::format("{}{}", kSysctlFolder, *rest);
  }
  return std::nullopt;
}

}  // namespace skidless::perf
