#include "common/perf/system_files.h"

#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "common/perf/attributes.h"
#include "common/perf/cpu_models.h"

namespace skidless::perf {
namespace {

using Files = std::map<std::string, std::string>;

Files by_name(const std::vector<SystemFile>& list) {
  Files files;
  for (const SystemFile& file : list) EXPECT_TRUE(files.emplace(file.name, file.text).second) << file.name;
  return files;
}

// What perf makes of cpu/TERMS/, by the format files.
perf_event_attr parse_terms(const Files& files, const std::string& terms) {
  perf_event_attr attr{.type = static_cast<uint32_t>(std::stoul(files.at("cpu/type")))};
  const std::map<std::string, __u64*> fields{
      {"config", &attr.config}, {"config1", &attr.config1}, {"config2", &attr.config2}};
  std::istringstream list(terms);
  for (std::string term; std::getline(list, term, ',');) {
    const size_t equals = term.find('=');
    const uint64_t value = equals == std::string::npos ? 1 : std::stoull(term.substr(equals + 1), nullptr, 0);
    const std::string& format = files.at("cpu/format/" + term.substr(0, equals));
    const size_t colon = format.find(':');
    uint64_t rest = value;
    std::istringstream ranges(format.substr(colon + 1));
    for (std::string range; std::getline(ranges, range, ',');) {
      const size_t first = std::stoul(range);
      const size_t width = std::stoul(range.substr(range.find('-') + 1)) - first + 1;
      *fields.at(format.substr(0, colon)) |= rest % (uint64_t{1} << width) << first;
      rest >>= width;
    }
  }
  return attr;
}

TEST(SystemFiles, EveryEventOpensAsWhatItsNameSaysOnEveryModel) {
  using counts::Event;
  const std::pair<std::string, Event> names[] = {{"instructions", Event::Instructions},
                                                 {"cpu-cycles", Event::Cycles},
                                                 {"branch-instructions", Event::Branches},
                                                 {"conditional-branches", Event::ConditionalBranches},
                                                 {"taken-branches", Event::TakenBranches},
                                                 {"calls", Event::Calls},
                                                 {"returns", Event::Returns},
                                                 {"mem-loads", Event::Loads},
                                                 {"mem-stores", Event::Stores}};
  std::vector<CpuModel> models{kZen3, {Vendor::Amd, 0x660f01}};
  for (uint32_t model = 0; model < 256; model++)
    models.push_back({Vendor::Intel, model >> 4 << 16 | 0x600 | (model & 0xf) << 4});
  for (const CpuModel& cpu : models) {
    const Files files = by_name(cpu_pmu_files(cpu));
    for (const auto& [name, event] : names) {
      const auto counted = event_for(parse_terms(files, files.at("cpu/events/" + name)), cpu);
      EXPECT_TRUE(counted && *counted == Counted{event}) << name << " on " << std::hex << cpu.signature;
    }
  }
}

// Without them, the default `perf stat` of perf 7 gives up. With `slots`, that of perf 6.1 does.
TEST(SystemFiles, TopdownEventsAreListedAndRefused) {
  const Files files = by_name(cpu_pmu_files(kIceLake));
  EXPECT_FALSE(event_for(parse_terms(files, files.at("cpu/events/topdown-retiring")), kIceLake));
  EXPECT_FALSE(files.contains("cpu/events/slots"));
  EXPECT_FALSE(by_name(cpu_pmu_files(kSkylake)).contains("cpu/events/topdown-retiring"));
  const Files hybrid = by_name(cpu_pmu_files(kLunarLake));
  EXPECT_TRUE(hybrid.contains("cpu_core/events/topdown-retiring") && hybrid.contains("cpu_atom/type"));
}

TEST(SystemFiles, NoFreezeIsATerm) {
  const perf_event_attr attr = parse_terms(by_name(cpu_pmu_files(kZen3)), "event=0xd1,no_freeze");
  const auto spec = counter_for(attr, -1, kZen3, pmu::Bug::None);
  ASSERT_TRUE(spec);
  EXPECT_TRUE(spec->no_freeze);
}

TEST(SystemFiles, TheSampleRateIsTheOneThatIsEnforced) {
  const uint64_t rate = std::stoull(by_name(sysctl_files()).at("perf_event_max_sample_rate"));
  EXPECT_FALSE(check_attributes({.sample_freq = rate, .freq = 1}));
  EXPECT_TRUE(check_attributes({.sample_freq = rate + 1, .freq = 1}));
}

TEST(SystemFiles, StandInForThePmusPathsOnly) {
  EXPECT_EQ(virtual_file_for("/sys/bus/event_source/devices"), "devices");
  EXPECT_EQ(virtual_file_for("/sys/bus/event_source/devices/cpu/type"), "devices/cpu/type");
  EXPECT_EQ(virtual_file_for("/sys/devices/cpu/rdpmc"), "devices/cpu/rdpmc");
  EXPECT_EQ(virtual_file_for("/proc/sys/kernel/perf_event_paranoid"), "sysctl/perf_event_paranoid");
  for (const char* path :
       {"", "/", "/sys/devices/cpu_core/type", "/sys/devices/system/cpu/online", "/sys/bus/event_source",
        "/proc/sys/kernel", "/proc/sys/kernel/pid_max", "sys/devices/cpu"}) {
    EXPECT_EQ(virtual_file_for(path), std::nullopt) << path;
  }
}

}  // namespace
}  // namespace skidless::perf
