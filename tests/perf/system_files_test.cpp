#include "perf/system_files.h"

#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "perf/attributes.h"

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
    *fields.at(format.substr(0, colon)) |= value << std::stoul(format.substr(colon + 1));
  }
  return attr;
}

TEST(SystemFiles, EveryListedEventOpensAsWhatItsNameSays) {
  for (const Vendor vendor : {Vendor::Intel, Vendor::Amd}) {
    const Files files = by_name(cpu_pmu_files(vendor));
    EXPECT_TRUE(files.contains("cpu/events/instructions"));
    for (const RawCode& code : raw_codes(vendor)) {
      if (code.alias.empty()) continue;
      const auto event =
          event_for(parse_terms(files, files.at("cpu/events/" + std::string(code.alias))), vendor);
      ASSERT_TRUE(event) << code.alias;
      EXPECT_EQ(*event, code.event) << code.alias;
    }
  }
}

TEST(SystemFiles, NoFreezeIsATerm) {
  const perf_event_attr attr = parse_terms(by_name(cpu_pmu_files(Vendor::Amd)), "event=0xd1,no_freeze");
  const auto spec = counter_for(attr, -1, Vendor::Amd, pmu::Bug::None);
  ASSERT_TRUE(spec);
  EXPECT_TRUE(spec->no_freeze);
}

TEST(SystemFiles, TheSampleRateIsTheOneThatIsEnforced) {
  const uint64_t rate = std::stoull(by_name(sysctl_files()).at("perf_event_max_sample_rate"));
  EXPECT_FALSE(check_attributes({.sample_freq = rate, .freq = 1}));
  EXPECT_TRUE(check_attributes({.sample_freq = rate + 1, .freq = 1}));
}

TEST(SystemFiles, StandInForThePmusPathsOnly) {
  EXPECT_EQ(stand_in_for("/sys/bus/event_source/devices"), "devices");
  EXPECT_EQ(stand_in_for("/sys/bus/event_source/devices/cpu/type"), "devices/cpu/type");
  EXPECT_EQ(stand_in_for("/sys/devices/cpu/rdpmc"), "devices/cpu/rdpmc");
  EXPECT_EQ(stand_in_for("/proc/sys/kernel/perf_event_paranoid"), "sysctl/perf_event_paranoid");
  for (const char* path :
       {"", "/", "/sys/devices/cpu_core/type", "/sys/devices/system/cpu/online", "/sys/bus/event_source",
        "/proc/sys/kernel", "/proc/sys/kernel/pid_max", "sys/devices/cpu"}) {
    EXPECT_EQ(stand_in_for(path), std::nullopt) << path;
  }
}

}  // namespace
}  // namespace skidless::perf
