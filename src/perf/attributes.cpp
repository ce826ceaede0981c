#include "perf/attributes.h"

#include <asm/perf_regs.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace skidless::perf {
namespace {

using counts::BranchKind;
using Source = pmu::CounterSpec::Source;

constexpr uint64_t kSecond = 1'000'000'000;
// As the kernel's timers have it.
constexpr uint64_t kShortestClockPeriod = 10'000;

bool wants(const perf_event_attr& attr, uint64_t field) { return (attr.sample_type & field) != 0; }

bool is_valid_register_mask(uint64_t mask) {
  constexpr uint64_t kSegments =
      1 << PERF_REG_X86_DS | 1 << PERF_REG_X86_ES | 1 << PERF_REG_X86_FS | 1 << PERF_REG_X86_GS;
  constexpr uint64_t kReserved = (uint64_t{1} << PERF_REG_X86_XMM0) - (uint64_t{1} << PERF_REG_X86_64_MAX);
  return mask != 0 && (mask & (kSegments | kReserved)) == 0;
}

bool has_valid_sample_fields(const perf_event_attr& attr) {
  const uint64_t branches = attr.branch_sample_type;
  return attr.sample_type < PERF_SAMPLE_MAX &&
         !(wants(attr, PERF_SAMPLE_WEIGHT) && wants(attr, PERF_SAMPLE_WEIGHT_STRUCT)) &&
         (!wants(attr, PERF_SAMPLE_BRANCH_STACK) ||
          (branches < PERF_SAMPLE_BRANCH_MAX && (branches & ~PERF_SAMPLE_BRANCH_PLM_ALL) != 0)) &&
         (!wants(attr, PERF_SAMPLE_REGS_USER) || is_valid_register_mask(attr.sample_regs_user)) &&
         (!wants(attr, PERF_SAMPLE_REGS_INTR) || is_valid_register_mask(attr.sample_regs_intr)) &&
         (!wants(attr, PERF_SAMPLE_STACK_USER) ||
          (attr.sample_stack_user < UINT16_MAX && attr.sample_stack_user % 8 == 0));
}

bool has_consistent_flags(const perf_event_attr& attr) {
  return (!attr.inherit_thread || attr.inherit) && !(attr.remove_on_exec && attr.enable_on_exec) &&
         (!attr.sigtrap || attr.remove_on_exec) &&
         (!attr.inherit || !wants(attr, PERF_SAMPLE_READ) || wants(attr, PERF_SAMPLE_TID));
}

bool is_known_clock(int clock) {
  return clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_REALTIME ||
         clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
}

// What a kernel could offer and we do not. These are its answers where its PMU or build lacks them.
std::optional<Refusal> missing_feature(const perf_event_attr& attr) {
  const uint64_t registers = (wants(attr, PERF_SAMPLE_REGS_USER) ? attr.sample_regs_user : 0) |
                             (wants(attr, PERF_SAMPLE_REGS_INTR) ? attr.sample_regs_intr : 0);
  if ((registers & PERF_REG_EXTENDED_MASK) != 0) return Refusal{EOPNOTSUPP};
  if (attr.aux_output || attr.aux_sample_size != 0) return Refusal{EINVAL};
  if (wants(attr, PERF_SAMPLE_CGROUP))
    return Refusal{EINVAL, "cgroup ids in samples", "skidless does not follow cgroups"};
  if (attr.context_switch)
    return Refusal{EOPNOTSUPP, "context-switch records", "only the kernel sees a context switch"};
  if (wants(attr, PERF_SAMPLE_CALLCHAIN) && attr.sample_max_stack > kMaxStack) return Refusal{EOVERFLOW};
  return std::nullopt;
}

std::optional<Refusal> check_hardware(const perf_event_attr& attr, pmu::Bug bug) {
  if (attr.exclude_user)
    return Refusal{ENOENT, "an event that excludes user mode", "skidless counts user mode only"};
  if (attr.precise_ip != 0 && attr.sample_period == 0 && bug != pmu::Bug::PebsStorm) return Refusal{EINVAL};
  if (!wants(attr, PERF_SAMPLE_BRANCH_STACK)) return std::nullopt;
  const uint64_t branches = attr.branch_sample_type;
  const bool other_modes_only =
      (branches & PERF_SAMPLE_BRANCH_PLM_ALL) != 0 && (branches & PERF_SAMPLE_BRANCH_USER) == 0;
  if (other_modes_only || (branches & (PERF_SAMPLE_BRANCH_ABORT_TX | PERF_SAMPLE_BRANCH_IN_TX)) != 0)
    return Refusal{EOPNOTSUPP};
  return std::nullopt;
}

}  // namespace

std::optional<Refusal> check_attributes(const perf_event_attr& attr) {
  const bool valid = attr.__reserved_1 == 0 && attr.__reserved_2 == 0 && attr.__reserved_3 == 0 &&
                     attr.read_format < PERF_FORMAT_MAX && has_valid_sample_fields(attr) &&
                     has_consistent_flags(attr) &&
                     (attr.freq ? attr.sample_freq <= kMaxSampleRate : attr.sample_period <= INT64_MAX) &&
                     (!attr.use_clockid || is_known_clock(attr.clockid));
  return valid ? std::nullopt : std::optional(Refusal{EINVAL});
}

bool is_dummy(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY;
}

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

Result<pmu::CounterSpec, Refusal> counter_for(const perf_event_attr& attr, int cpu, Vendor vendor,
                                              pmu::Bug bug) {
  pmu::CounterSpec spec{
      .period = attr.sample_period, .cpu = cpu, .pinned = attr.pinned != 0, .exclusive = attr.exclusive != 0};
  if (is_hardware_type(attr.type)) {
    const auto event = event_for(attr, vendor);
    if (!event) return event.error();
    if (const auto refusal = check_hardware(attr, bug)) return *refusal;
    spec.event = *event;
    spec.precise = attr.precise_ip != 0;
    spec.no_freeze = (attr.config2 & kNoFreeze) != 0;
  } else {
    if (wants(attr, PERF_SAMPLE_BRANCH_STACK)) return Refusal{EOPNOTSUPP};
    spec.source = is_clock(attr) ? Source::CpuTime : Source::Nothing;
  }
  if (const auto refusal = missing_feature(attr)) return *refusal;
  spec.period = first_period(spec, attr);
  return spec;
}

uint64_t first_period(const pmu::CounterSpec& spec, const perf_event_attr& attr) {
  if (attr.sample_period == 0) return 0;
  if (spec.source != Source::Hardware) {
    return attr.freq ? kSecond / attr.sample_freq
                     : std::max<uint64_t>(attr.sample_period, kShortestClockPeriod);
  }
  if (!attr.freq) return attr.sample_period;
  // A guess at the event's rate, on the low side, so that a short program gets samples too.
  const bool frequent = spec.event == counts::Event::Instructions || spec.event == counts::Event::Cycles;
  return kSecond / (frequent ? 10 : 100) / attr.sample_freq;
}

uint64_t next_period(uint64_t period, uint64_t nanoseconds, uint64_t frequency) {
  const double ratio =
      static_cast<double>(kSecond) / static_cast<double>(frequency * std::max<uint64_t>(nanoseconds, 1));
  // A quarter of the way there, since one interval says little.
  const double next = static_cast<double>(period) * (3 + std::min(ratio, 9.0)) / 4;
  return static_cast<uint64_t>(std::min(next + 1, 1e15));
}

std::optional<pmu::BranchFilter> branch_filter_of(const perf_event_attr& attr) {
  if (!wants(attr, PERF_SAMPLE_BRANCH_STACK)) return std::nullopt;
  pmu::BranchFilter filter{.call_stack = (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0};
  const auto keep = [&](BranchKind kind, uint64_t types) {
    if ((attr.branch_sample_type & (types | PERF_SAMPLE_BRANCH_ANY)) != 0) filter.kinds.add(kind);
  };
  keep(BranchKind::Conditional, PERF_SAMPLE_BRANCH_COND);
  keep(BranchKind::Jump, 0);
  keep(BranchKind::IndirectJump, PERF_SAMPLE_BRANCH_IND_JUMP);
  keep(BranchKind::Call, PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_CALL);
  keep(BranchKind::IndirectCall, PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_IND_CALL);
  keep(BranchKind::Return, PERF_SAMPLE_BRANCH_ANY_RETURN);
  return filter;
}

}  // namespace skidless::perf
