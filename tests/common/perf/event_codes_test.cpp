#include "common/perf/event_codes.h"
#include "common/perf/cpu_models.h"

#include <gtest/gtest.h>

#include <variant>

namespace skidless::perf {
namespace {

using counts::Event;
// What is counted, or an errno.
using Answer = std::variant<Event, pmu::Outcome, int>;

Answer decode(uint32_t type, uint64_t config, const CpuModel& cpu = kSkylake) {
  const auto counted = event_for({.type = type, .config = config}, cpu);
  if (!counted) return counted.error().error;
  return counted->outcome != pmu::Outcome::Any ? Answer(counted->outcome) : Answer(counted->event);
}

Answer cache(uint64_t which, uint64_t operation, uint64_t result) {
  return decode(PERF_TYPE_HW_CACHE, which | operation << 8 | result << 16);
}

TEST(EventCodes, Generic) {
  const std::pair<uint64_t, Answer> cases[] = {
      {PERF_COUNT_HW_CPU_CYCLES, Event::Cycles},
      {PERF_COUNT_HW_REF_CPU_CYCLES, Event::Cycles},
      {PERF_COUNT_HW_INSTRUCTIONS, Event::Instructions},
      {PERF_COUNT_HW_BRANCH_INSTRUCTIONS, Event::Branches},
      {PERF_COUNT_HW_BRANCH_MISSES, Event::BranchMisses},
      {PERF_COUNT_HW_CACHE_MISSES, Event::CacheMisses},
      {PERF_COUNT_HW_BUS_CYCLES, ENOENT},
      {PERF_COUNT_HW_MAX, EINVAL},
      {uint64_t{PERF_TYPE_RAW} << 32 | PERF_COUNT_HW_INSTRUCTIONS, Event::Instructions},
      {uint64_t{9} << 32 | PERF_COUNT_HW_INSTRUCTIONS, ENOENT}};
  for (const auto& [config, answer] : cases) EXPECT_EQ(decode(PERF_TYPE_HARDWARE, config), answer) << config;
}

TEST(EventCodes, CachesHaveAccessesAndMissesButNoPrefetches) {
  constexpr uint64_t kRead = PERF_COUNT_HW_CACHE_OP_READ;
  constexpr uint64_t kAccess = PERF_COUNT_HW_CACHE_RESULT_ACCESS;
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_L1D, kRead, kAccess), Answer(Event::Loads));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_DTLB, PERF_COUNT_HW_CACHE_OP_WRITE, kAccess), Answer(Event::Stores));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_BPU, kRead, kAccess), Answer(Event::Branches));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_L1D, kRead, PERF_COUNT_HW_CACHE_RESULT_MISS),
            Answer(Event::L1LoadMisses));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_L1D, PERF_COUNT_HW_CACHE_OP_PREFETCH, kAccess), Answer(ENOENT));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_LL, kRead, kAccess), Answer(Event::L2LoadMisses));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_NODE, kRead, kAccess), Answer(ENOENT));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_MAX, kRead, kAccess), Answer(EINVAL));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_L1D, PERF_COUNT_HW_CACHE_OP_MAX, kAccess), Answer(EINVAL));
  EXPECT_EQ(cache(PERF_COUNT_HW_CACHE_L1D, kRead, PERF_COUNT_HW_CACHE_RESULT_MAX), Answer(EINVAL));
}

TEST(EventCodes, LdlatChoosesTheLoadsThatGoSoFar) {
  const auto with_ldlat = [](uint64_t config, uint64_t cycles) {
    return event_for({.type = PERF_TYPE_RAW, .config = config, .config1 = cycles}, kSkylake);
  };
  EXPECT_EQ(with_ldlat(0x01cd, 3)->event, Event::Loads);
  EXPECT_EQ(with_ldlat(0x01cd, 5)->event, Event::L1LoadMisses);
  EXPECT_EQ(with_ldlat(0x01cd, 30)->event, Event::L2LoadMisses);
  EXPECT_EQ(with_ldlat(0x01cd, 249)->event, Event::LlcLoadMisses);
  EXPECT_TRUE(with_ldlat(0x01cd, 250)->never_happens);
  EXPECT_EQ(with_ldlat(0x00c0, 30).error().error, EOPNOTSUPP);
}

TEST(EventCodes, RawCodesDependOnTheVendor) {
  const struct {
    uint64_t config;
    Answer intel;
    Answer amd;
  } cases[] = {{0xc0, Event::Instructions, Event::Instructions},
               {0x3c, Event::Cycles, ENOENT},
               {0x76, ENOENT, Event::Cycles},
               {0xc4, Event::Branches, Event::TakenBranches},
               {0xc2, ENOENT, Event::Branches},
               {0x20c4, Event::TakenBranches, ENOENT},
               {0x81d0, Event::Loads, ENOENT},
               {0x82d0, Event::Stores, ENOENT},
               {0x129, ENOENT, Event::Loads},
               {0x229, ENOENT, Event::Stores},
               // As rr sends them.
               {0x5101c4, Event::ConditionalBranches, ENOENT},
               {0x5100d1, ENOENT, Event::ConditionalBranches},
               // Edge, invert and a counter mask each make another event of it.
               {0x0400c0, ENOENT, ENOENT},
               {0x8000c0, ENOENT, ENOENT},
               {0x10000c0, ENOENT, ENOENT}};
  for (const auto& [config, intel, amd] : cases) {
    EXPECT_EQ(decode(PERF_TYPE_RAW, config, kSkylake), intel) << std::hex << config;
    EXPECT_EQ(decode(PERF_TYPE_RAW, config, kZen3), amd) << std::hex << config;
  }
}

TEST(EventCodes, RawCodesDependOnTheModel) {
  using pmu::Outcome;
  const std::array models{kHaswell,   kSkylake,     kIceLake,      kSapphireRapids,
                          kLunarLake, kPantherLake, kSierraForest, kUnknownIntel};
  const Answer no = ENOENT;
  const Answer all = Event::Branches;
  const Answer conditional = Event::ConditionalBranches;
  const Answer untaken = Outcome::NotTaken;
  const Answer taken = Event::TakenBranches;
  const Answer loads = Event::Loads;
  const std::pair<uint64_t, std::array<Answer, 8>> cases[] = {
      {0x00c4, {all, all, all, all, all, all, all, all}},
      {0x01c4, {conditional, conditional, Outcome::Taken, Outcome::Taken, no, no, no, no}},
      {0x04c4, {all, all, no, no, no, untaken, no, no}},
      {0x10c4, {untaken, untaken, untaken, untaken, untaken, no, no, no}},
      {0x11c4, {no, no, conditional, conditional, no, no, no, no}},
      {0x100'0000'11c4, {no, no, no, no, conditional, no, no, no}},
      {0x20c4, {taken, taken, taken, taken, taken, no, no, no}},
      {0x7ec4, {no, no, no, no, no, no, conditional, no}},
      {0x81d0, {loads, loads, loads, loads, loads, loads, loads, no}},
      {0x01cd, {loads, loads, loads, loads, loads, loads, no, no}}};
  for (const auto& [config, answers] : cases) {
    for (size_t i = 0; i < models.size(); i++)
      EXPECT_EQ(decode(PERF_TYPE_RAW, config, models[i]), answers[i]) << std::hex << config << " on " << i;
  }
  EXPECT_EQ(decode(PERF_TYPE_RAW, 0xd1, kZen5), conditional);
  EXPECT_EQ(decode(PERF_TYPE_RAW, 0xd1, kExcavator), no);
}

TEST(CpuModels, AutoKeepsAKnownHostAndOtherwiseItsVendor) {
  for (const CpuModel& known : {kHaswell, kZen2, kZen3})
    EXPECT_EQ(model_to_show(ModelChoice::Auto, known), known);
  EXPECT_EQ(model_to_show(ModelChoice::Auto, kSapphireRapids), kSkylake);
  EXPECT_EQ(model_to_show(ModelChoice::Auto, kZen4), kZen3);
  EXPECT_EQ(model_to_show(ModelChoice::Auto, kZen5), kZen3);
}

TEST(CpuModels, AChoiceOverridesTheHost) {
  EXPECT_EQ(model_to_show(ModelChoice::Host, kZen5), kZen5);
  EXPECT_EQ(model_to_show(ModelChoice::Skylake, kZen2), kSkylake);
  EXPECT_EQ(model_to_show(ModelChoice::Zen3, kHaswell), kZen3);
}

TEST(CpuModels, TheHostsVendorIsTheCompilersToo) {
  EXPECT_EQ(host_model().vendor == Vendor::Amd, __builtin_cpu_is("amd") != 0);
}

}  // namespace
}  // namespace skidless::perf
