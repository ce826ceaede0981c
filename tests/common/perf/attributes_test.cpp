#include "common/perf/attributes.h"

#include <asm/perf_regs.h>
#include <gmock/gmock.h>

#include "common/pmu/property.h"

namespace skidless::perf {
namespace {

using counts::BranchKind;
using counts::Event;
using Attr = perf_event_attr;
using Source = pmu::CounterSpec::Source;

constexpr uint64_t kUser = PERF_SAMPLE_BRANCH_USER;
constexpr uint64_t kAny = PERF_SAMPLE_BRANCH_ANY;

// Of a sampler of instructions, after `change`.
template <typename Change>
int error_after(Change change, pmu::Bug bug = pmu::Bug::None) {
  Attr attr{.config = PERF_COUNT_HW_INSTRUCTIONS, .sample_period = 1000};
  change(attr);
  if (const auto refusal = check_attributes(attr)) return refusal->error;
  const auto spec = counter_for(attr, -1, CpuModel{}, bug);
  return spec ? 0 : spec.error().error;
}

int error_for(uint64_t sample_type, __u64 Attr::*field, uint64_t value) {
  return error_after([&](Attr& attr) {
    attr.sample_type = sample_type;
    attr.*field = value;
  });
}

pmu::CounterSpec spec_of(const Attr& attr) {
  const auto spec = counter_for(attr, 3, CpuModel{}, pmu::Bug::None);
  if (!spec) throw std::runtime_error("refused");
  return *spec;
}

TEST(Attributes, WhatPerfSetsByHabitIsAccepted) {
  EXPECT_EQ(error_after([](Attr& a) {
              a.exclude_guest = a.ksymbol = a.bpf_event = a.mmap2 = a.sample_id_all = a.inherit = 1;
            }),
            0);
}

TEST(Attributes, WhatIsNotHonouredIsRefusedByName) {
  const Attr cases[] = {
      {.exclude_host = 1},
      {.context_switch = 1},
      {.namespaces = 1},
      {.aux_output = 1},
      {.cgroup = 1},
      {.text_poke = 1},
      {.__reserved_1 = 1},
      {.config1 = 30},
      {.config2 = 2},
      {.aux_watermark = 1},
      {.aux_sample_size = 8},
      {.sample_type = PERF_SAMPLE_PHYS_ADDR},
      {.sample_type = PERF_SAMPLE_DATA_PAGE_SIZE},
      {.sample_type = PERF_SAMPLE_CODE_PAGE_SIZE},
      {.sample_type = PERF_SAMPLE_CGROUP},
      {.sample_type = PERF_SAMPLE_BRANCH_STACK,
       .branch_sample_type = kAny | PERF_SAMPLE_BRANCH_PRIV_SAVE << 1},
      {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .sample_period = 1, .exclude_user = 1}};
  for (const Attr& attr : cases) {
    const auto spec = counter_for(attr, -1, {}, pmu::Bug::None);
    const Refusal refusal = check_attributes(attr).value_or(spec ? Refusal{} : spec.error());
    EXPECT_NE(refusal.error, 0) << &attr - cases;
    EXPECT_NE(refusal.what, "") << &attr - cases;
  }
}

TEST(Attributes, UnknownBitsAreInvalid) {
  EXPECT_EQ(error_after([](Attr& a) { a.__reserved_1 = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.__reserved_2 = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.__reserved_3 = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.read_format = PERF_FORMAT_MAX - 1; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.read_format = PERF_FORMAT_MAX; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_MAX; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_WEIGHT_TYPE; }), EINVAL);
}

TEST(Attributes, PeriodsAndFrequenciesHaveLimits) {
  EXPECT_EQ(error_after([](Attr& a) { a.sample_period = INT64_MAX; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.sample_period = uint64_t{1} << 63; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.freq = 1, a.sample_freq = kMaxSampleRate; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.freq = 1, a.sample_freq = kMaxSampleRate + 1; }), EINVAL);
}

TEST(Attributes, FlagsMustAgree) {
  EXPECT_EQ(error_after([](Attr& a) { a.inherit_thread = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.inherit_thread = a.inherit = 1; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.sigtrap = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.sigtrap = a.remove_on_exec = 1; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.enable_on_exec = a.remove_on_exec = 1; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.inherit = 1, a.sample_type = PERF_SAMPLE_READ; }), EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.inherit = 1, a.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID; }),
            0);
  EXPECT_EQ(error_after([](Attr& a) { a.use_clockid = 1, a.clockid = CLOCK_BOOTTIME; }), 0);
  EXPECT_EQ(error_after([](Attr& a) { a.use_clockid = 1, a.clockid = CLOCK_THREAD_CPUTIME_ID; }), EINVAL);
}

TEST(Attributes, RegisterMasksAreChecked) {
  for (const auto& [type, field] : {std::pair{PERF_SAMPLE_REGS_USER, &Attr::sample_regs_user},
                                    {PERF_SAMPLE_REGS_INTR, &Attr::sample_regs_intr}}) {
    EXPECT_EQ(error_for(type, field, 0xff0fff), 0);
    EXPECT_EQ(error_for(type, field, 0), EINVAL);
    EXPECT_EQ(error_for(type, field, 1 << PERF_REG_X86_FS), EINVAL);
    EXPECT_EQ(error_for(type, field, 1 << PERF_REG_X86_64_MAX), EINVAL);
    EXPECT_EQ(error_for(type, field, uint64_t{3} << PERF_REG_X86_XMM0), EOPNOTSUPP);
  }
}

TEST(Attributes, StacksHaveLimits) {
  EXPECT_EQ(error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_STACK_USER, a.sample_stack_user = 65528; }),
            0);
  EXPECT_EQ(error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_STACK_USER, a.sample_stack_user = 65536; }),
            EINVAL);
  EXPECT_EQ(error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_STACK_USER, a.sample_stack_user = 12; }),
            EINVAL);
  EXPECT_EQ(
      error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_CALLCHAIN, a.sample_max_stack = kMaxStack; }), 0);
  EXPECT_EQ(
      error_after([](Attr& a) { a.sample_type = PERF_SAMPLE_CALLCHAIN, a.sample_max_stack = kMaxStack + 1; }),
      EOVERFLOW);
}

TEST(Attributes, BranchStacksAreForUserModeAndHardware) {
  const auto error = [](uint64_t types) {
    return error_for(PERF_SAMPLE_BRANCH_STACK, &Attr::branch_sample_type, types);
  };
  EXPECT_EQ(error(kAny), 0);
  EXPECT_EQ(error(kAny | kUser), 0);
  EXPECT_EQ(error(kUser), EINVAL);
  EXPECT_EQ(error(kAny | PERF_SAMPLE_BRANCH_MAX), EINVAL);
  EXPECT_EQ(error(kAny | PERF_SAMPLE_BRANCH_KERNEL), EOPNOTSUPP);
  EXPECT_EQ(error(PERF_SAMPLE_BRANCH_IN_TX), EOPNOTSUPP);
  EXPECT_EQ(error_after([](Attr& a) {
              a.type = PERF_TYPE_SOFTWARE, a.sample_type = PERF_SAMPLE_BRANCH_STACK,
              a.branch_sample_type = kAny;
            }),
            EOPNOTSUPP);
}

TEST(Attributes, WhatCannotBeCountedIsNeverZeros) {
  EXPECT_EQ(error_after([](Attr& a) { a.exclude_user = 1; }), ENOENT);
}

TEST(Attributes, OnlyTheStormBugAcceptsAPreciseCountingEvent) {
  const auto precise_counting = [](Attr& a) { a.precise_ip = 1, a.sample_period = 0; };
  EXPECT_EQ(error_after([](Attr& a) { a.precise_ip = 3; }), 0);
  EXPECT_EQ(error_after(precise_counting), EINVAL);
  EXPECT_EQ(error_after(precise_counting, pmu::Bug::PinnedGroup), EINVAL);
  EXPECT_EQ(error_after(precise_counting, pmu::Bug::PebsStorm), 0);
}

TEST(Attributes, BecomeACounter) {
  const pmu::CounterSpec spec = spec_of({.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
                                         .sample_period = 7,
                                         .pinned = 1,
                                         .exclusive = 1,
                                         .precise_ip = 2,
                                         .config2 = kNoFreeze});
  EXPECT_THAT(spec, testing::FieldsAre(Source::Hardware, Event::Branches, 7, 3, true, true, true, true,
                                       pmu::Outcome::Any, pmu::OtherEvents{}));
  EXPECT_THAT(spec_of({}), testing::FieldsAre(Source::Hardware, Event::Cycles, 0, 3, false, false, false,
                                              false, pmu::Outcome::Any, pmu::OtherEvents{}));
  EXPECT_EQ(spec_of({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY}).source, Source::Nothing);
  const pmu::CounterSpec clock =
      spec_of({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK, .sample_period = 1});
  EXPECT_EQ(clock.source, Source::CpuTime);
  EXPECT_EQ(clock.period, 10'000);
}

TEST(Attributes, ChooseTheBranches) {
  const auto kinds = [](uint64_t types) {
    const Attr attr{.sample_type = PERF_SAMPLE_BRANCH_STACK, .branch_sample_type = types};
    return branch_filter_of(attr).value_or(pmu::BranchFilter{}).kinds.bits;
  };
  const auto bit = [](BranchKind kind) { return 1U << static_cast<unsigned>(kind); };
  EXPECT_EQ(kinds(kAny), 0x3f);
  EXPECT_EQ(kinds(PERF_SAMPLE_BRANCH_ANY_CALL), bit(BranchKind::Call) | bit(BranchKind::IndirectCall));
  EXPECT_EQ(kinds(PERF_SAMPLE_BRANCH_CALL), bit(BranchKind::Call));
  EXPECT_EQ(kinds(PERF_SAMPLE_BRANCH_IND_CALL), bit(BranchKind::IndirectCall));
  EXPECT_EQ(kinds(PERF_SAMPLE_BRANCH_IND_JUMP), bit(BranchKind::IndirectJump));
  EXPECT_EQ(kinds(PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_ANY_RETURN),
            bit(BranchKind::Conditional) | bit(BranchKind::Return));
  EXPECT_EQ(branch_filter_of({.sample_type = PERF_SAMPLE_BRANCH_STACK,
                              .branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK}),
            pmu::BranchFilter{.call_stack = true});
  EXPECT_EQ(branch_filter_of({.branch_sample_type = kAny}), std::nullopt);
}

TEST(Frequency, PeriodsSettleOnTheRateThatWasAskedFor) {
  EXPECT_TRUE(test::holds([] {
    const uint64_t frequency = test::any_between(1, kMaxSampleRate);
    const uint64_t wanted = test::any_between(1000, uint64_t{1} << test::any_between(10, 30));
    uint64_t period =
        spec_of({.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS, .sample_freq = frequency, .freq = 1}).period;
    for (int sample = 0; sample < 100; sample++) {
      RC_ASSERT(period != 0U);
      period = next_period(period, period * 1'000'000'000 / (wanted * frequency), frequency);
    }
    RC_ASSERT(period >= wanted * 98 / 100);
    RC_ASSERT(period <= wanted * 102 / 100);
  }));
}

TEST(Frequency, NoIntervalMakesAnUnusablePeriod) {
  for (const uint64_t period : {uint64_t{1}, uint64_t{INT64_MAX}}) {
    for (const uint64_t nanoseconds : {uint64_t{0}, uint64_t{1} << 62, UINT64_MAX}) {
      EXPECT_THAT(next_period(period, nanoseconds, 4000),
                  testing::AllOf(testing::Ge(1), testing::Le(INT64_MAX)));
    }
  }
}

}  // namespace
}  // namespace skidless::perf
