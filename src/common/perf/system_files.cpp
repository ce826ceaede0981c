#include "common/perf/system_files.h"

#include <fmt/core.h>

#include "common/perf/attributes.h"

namespace skidless::perf {
namespace {

// What follows `directory` in `path`, if it lies there.
std::optional<std::string_view> below(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory) || (path.size() > directory.size() && path[directory.size()] != '/'))
    return std::nullopt;
  return path.substr(directory.size());
}

using counts::Event;

constexpr std::pair<std::string_view, Event> kNames[] = {
    {"instructions", Event::Instructions},
    {"cpu-cycles", Event::Cycles},
    {"branch-instructions", Event::Branches},
    {"conditional-branches", Event::ConditionalBranches},
    {"taken-branches", Event::TakenBranches},
    {"calls", Event::Calls},
    {"returns", Event::Returns},
    {"indirect-branches", Event::IndirectBranches},
    {"mem-loads", Event::Loads},
    {"mem-stores", Event::Stores},
    {"cache-references", Event::CacheReferences},
    {"cache-misses", Event::CacheMisses},
    {"branch-misses", Event::BranchMisses},
    {"conditional-branch-misses", Event::ConditionalMisses},
    {"indirect-branch-misses", Event::IndirectMisses},
    {"return-misses", Event::ReturnMisses},
    {"estimated-cycles", Event::EstimatedCycles}};

// In the order of their unit masks, from 0x80.
constexpr std::string_view kTopdownNames[] = {"retiring",  "bad-spec",      "fe-bound",  "be-bound",
                                              "heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"};

// The kernel numbers its own PMUs from 6 up, and refuses this one.
constexpr int kNoSuchType = 0x7000'0000;

std::string terms_for(Event event, const CpuModel& cpu) {
  for (const auto& [config, counted, config1] : raw_codes(cpu)) {
    if (counted != Counted{event}) continue;
    const uint64_t unit_mask = (config >> 8 & 0xff) | config >> 40 << 8;
    return fmt::format("event={:#04x}", config & 0xff) +
           (unit_mask != 0 ? fmt::format(",umask={:#04x}", unit_mask) : "");
  }
  return fmt::format("event=0x00,skidless_event={}", static_cast<int>(event) + 1);
}

// perf has its own list of each model's events, and its default `perf stat` gives up if it cannot parse one.
// So sysfs has the terms and the names that they need, though opening such an event is refused. It does not
// have `slots`, which would make older versions insist on the topdown events.
void add_pmu(std::vector<SystemFile>& files, std::string_view name, int type, const CpuModel& cpu) {
  const auto add = [&](std::string_view file, std::string text) {
    files.push_back({fmt::format("{}/{}", name, file), std::move(text)});
  };
  const bool is_amd = cpu.vendor == Vendor::Amd;
  add("type", fmt::format("{}", type));
  add("format/event", is_amd ? "config:0-7,32-35" : "config:0-7");
  add("format/umask", is_amd ? "config:8-15" : "config:8-15,40-47");
  add("format/edge", "config:18");
  add("format/inv", "config:23");
  add("format/cmask", "config:24-31");
  add("format/ldlat", "config1:0-15");
  if (!has_topdown_metrics(cpu) || name != (is_hybrid(cpu) ? "cpu_core" : "cpu")) return;
  int unit_mask = 0x80;
  for (const std::string_view event : kTopdownNames)
    add(fmt::format("events/topdown-{}", event), fmt::format("event=0x00,umask={:#x}", unit_mask++));
}

}  // namespace

std::vector<SystemFile> cpu_pmu_files(const CpuModel& cpu) {
  std::vector<SystemFile> files{{"cpu/rdpmc", "1"},
                                {"cpu/perf_event_mux_interval_ms", "1"},
                                {"cpu/caps/pmu_name", "skidless"},
                                {"cpu/caps/max_precise", "3"},
                                {"cpu/caps/branches", fmt::format("{}", pmu::BranchStack::kDepth)},
                                {"cpu/format/no_freeze", "config2:0"},
                                {"cpu/format/skidless_event", "config2:8-15"}};
  add_pmu(files, "cpu", PERF_TYPE_RAW, cpu);
  for (const auto& [name, event] : kNames)
    files.push_back({fmt::format("cpu/events/{}", name), terms_for(event, cpu)});
  if (cpu.vendor == Vendor::Intel) {
    files.push_back({"cpu/events/ref-cycles", "event=0x00,umask=0x03"});
    files.push_back({"cpu/freeze_on_smi", "1"});
  }
  if (cpu.vendor == Vendor::Amd) {
    files.push_back({"ibs_op/type", fmt::format("{}", kIbsOpType)});
    files.push_back({"ibs_op/format/cnt_ctl", "config:19"});
  }
  if (is_hybrid(cpu)) {
    add_pmu(files, "cpu_core", PERF_TYPE_RAW, cpu);
    add_pmu(files, "cpu_atom", kNoSuchType, cpu);
  }
  return files;
}

std::vector<SystemFile> sysctl_files() {
  return {{"perf_event_paranoid", "2"},
          {"perf_event_max_sample_rate", fmt::format("{}", kMaxSampleRate)},
          {"perf_event_max_stack", fmt::format("{}", kMaxStack)},
          {"perf_event_mlock_kb", "516"}};
}

std::optional<std::string> virtual_file_for(std::string_view path) {
  if (const auto rest = below(path, kRealDevicesDirectory))
    return fmt::format("{}{}", kDevicesDirectory, *rest);
  for (const std::string_view device : {"/sys/devices/cpu", "/sys/devices/ibs_op"}) {
    if (below(path, device)) return fmt::format("{}{}", kDevicesDirectory, path.substr(device.rfind('/')));
  }
  if (const auto rest = below(path, kRealSysctlDirectory); rest && rest->starts_with("/perf_event_")) {
    return fmt::format("{}{}", kSysctlDirectory, *rest);
  }
  return std::nullopt;
}

}  // namespace skidless::perf
