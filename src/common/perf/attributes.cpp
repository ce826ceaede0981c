#include "common/perf/attributes.h"

#include <asm/perf_regs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <ctime>

namespace skidless::perf {
namespace {

using counts::BranchKind;
using Source = pmu::CounterSpec::Source;

constexpr uint64_t kSecond = 1'000'000'000;
constexpr Refusal kNotUserMode{ENOENT, "an event that excludes user mode", "skidless counts user mode only"};

// As the kernel's timers have it.
constexpr uint64_t kShortestClockPeriod = 10'000;

// The kernel's headers may know of more than we serve, so their own limits would let new bits through.
constexpr uint64_t kSampleTypeEnd = uint64_t{PERF_SAMPLE_WEIGHT_STRUCT} << 1;
constexpr uint64_t kBranchTypeEnd = uint64_t{PERF_SAMPLE_BRANCH_PRIV_SAVE} << 1;
constexpr uint64_t kReadFormatEnd = uint64_t{PERF_FORMAT_LOST} << 1;
constexpr int kKnownFlags = 38;  // up to sigtrap

bool wants(const perf_event_attr& attr, uint64_t field) { return (attr.sample_type & field) != 0; }

bool has_newer_flags(const perf_event_attr& attr) {
  const auto words = std::bit_cast<std::array<uint64_t, sizeof attr / sizeof(uint64_t)>>(attr);
  const uint64_t flags = words[offsetof(perf_event_attr, read_format) / sizeof(uint64_t) + 1];
  return flags >> kKnownFlags != 0 || attr.__reserved_3 != 0 ||
         (wants(attr, PERF_SAMPLE_BRANCH_STACK) && attr.branch_sample_type >= kBranchTypeEnd);
}

bool is_valid_register_mask(uint64_t mask) {
  constexpr uint64_t kSegments =
      1 << PERF_REG_X86_DS | 1 << PERF_REG_X86_ES | 1 << PERF_REG_X86_FS | 1 << PERF_REG_X86_GS;
  constexpr uint64_t kReserved = (uint64_t{1} << PERF_REG_X86_XMM0) - (uint64_t{1} << PERF_REG_X86_64_MAX);
  return mask != 0 && (mask & (kSegments | kReserved)) == 0;
}

bool has_valid_sample_fields(const perf_event_attr& attr) {
  const uint64_t branches = attr.branch_sample_type;
  return attr.sample_type < kSampleTypeEnd &&
         !(wants(attr, PERF_SAMPLE_WEIGHT) && wants(attr, PERF_SAMPLE_WEIGHT_STRUCT)) &&
         (!wants(attr, PERF_SAMPLE_BRANCH_STACK) || (branches & ~PERF_SAMPLE_BRANCH_PLM_ALL) != 0) &&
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
  if ((registers & PERF_REG_EXTENDED_MASK) != 0)
    return Refusal{EOPNOTSUPP, "vector registers in samples", "skidless samples the general registers only"};
  if (attr.aux_output || attr.aux_sample_size != 0 || attr.aux_watermark != 0)
    return Refusal{EINVAL, "AUX data", "the served PMU has no trace unit"};
  if (wants(attr, PERF_SAMPLE_CGROUP) || attr.cgroup)
    return Refusal{EINVAL, "cgroups in samples and records", "skidless does not follow cgroups"};
  if (wants(attr, PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE))
    return Refusal{EOPNOTSUPP, "physical addresses and page sizes in samples",
                   "only the kernel sees the page tables"};
  if (attr.namespaces) return Refusal{EOPNOTSUPP, "namespace records", "skidless does not follow namespaces"};
  if (attr.text_poke)
    return Refusal{EOPNOTSUPP, "text-poke records", "only the kernel sees changes to its own code"};
  if (attr.config1 != 0 && !is_hardware_type(attr.type)) return kUnknownConfig1;
  if ((attr.config2 & ~(is_hardware_type(attr.type) ? kNoFreeze | kOwnEventMask : 0)) != 0)
    return Refusal{EOPNOTSUPP, "an event with unknown bits in config2",
                   "they mean nothing to the served PMU"};
  if (attr.context_switch)
    return Refusal{EOPNOTSUPP, "context-switch records", "only the kernel sees a context switch"};
  if (wants(attr, PERF_SAMPLE_CALLCHAIN) && attr.sample_max_stack > kMaxStack) return Refusal{EOVERFLOW};
  return std::nullopt;
}

std::optional<Refusal> check_hardware(const perf_event_attr& attr, pmu::Bug bug) {
  if (attr.exclude_user) return kNotUserMode;
  if (attr.exclude_host)
    return Refusal{ENOENT, "an event that counts only in virtual machines",
                   "skidless does not see their code"};
  const bool is_precise = attr.precise_ip != 0 || attr.type == kIbsOpType;
  if (is_precise && attr.sample_period == 0 && bug != pmu::Bug::PebsStorm) return Refusal{EINVAL};
  if (!wants(attr, PERF_SAMPLE_BRANCH_STACK)) return std::nullopt;
  const uint64_t branches = attr.branch_sample_type;
  const bool other_modes_only =
      (branches & PERF_SAMPLE_BRANCH_PLM_ALL) != 0 && (branches & PERF_SAMPLE_BRANCH_USER) == 0;
  if (other_modes_only || (branches & (PERF_SAMPLE_BRANCH_ABORT_TX | PERF_SAMPLE_BRANCH_IN_TX)) != 0)
    return Refusal{EOPNOTSUPP, "the branches of the kernel or of transactions", "skidless sees neither"};
  return std::nullopt;
}

// In a second. It is on the low side, so that a short program gets samples too, except where a sample is
// dear.
uint64_t guessed_rate(counts::Event event) {
  using counts::Event;
  if (event == Event::EstimatedCycles) return kSecond;
  if (event == Event::Instructions || event == Event::Cycles) return kSecond / 10;
  return counts::is_simulated(event) ? kMaxSampleRate : kSecond / 100;
}

}  // namespace

std::optional<Refusal> check_attributes(const perf_event_attr& attr) {
  // As a kernel that lacks them, so that perf does without. It probes for them with dummies.
  if (has_newer_flags(attr)) {
    if (is_dummy(attr)) return Refusal{EINVAL};
    return Refusal{EINVAL, "an event with deferred call chains, AUX actions, branch counters or a newer flag",
                   "skidless serves the attributes of Linux 6.1"};
  }
  const bool valid = attr.__reserved_2 == 0 && attr.read_format < kReadFormatEnd &&
                     has_valid_sample_fields(attr) && has_consistent_flags(attr) &&
                     (attr.freq ? attr.sample_freq <= kMaxSampleRate : attr.sample_period <= INT64_MAX) &&
                     (!attr.use_clockid || is_known_clock(attr.clockid));
  return valid ? std::nullopt : std::optional(Refusal{EINVAL});
}

bool is_dummy(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY;
}

bool is_context_switches(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

Result<pmu::CounterSpec, Refusal> counter_for(const perf_event_attr& attr, int cpu, const CpuModel& cpu_model,
                                              pmu::Bug bug) {
  pmu::CounterSpec spec{
      .period = attr.sample_period, .cpu = cpu, .pinned = attr.pinned != 0, .exclusive = attr.exclusive != 0};
  if (is_hardware_type(attr.type)) {
    const auto event = event_for(attr, cpu_model);
    if (!event) return event.error();
    if (const auto refusal = check_hardware(attr, bug)) return *refusal;
    spec.event = event->event;
    spec.outcome = event->outcome;
    spec.others = event->others;
    if (event->never_happens) spec.source = Source::Nothing;
    spec.precise = attr.precise_ip != 0 || attr.type == kIbsOpType;
    spec.no_freeze = (attr.config2 & kNoFreeze) != 0;
  } else {
    if (wants(attr, PERF_SAMPLE_BRANCH_STACK)) return Refusal{EOPNOTSUPP};
    // A clock counts all of the time, and the modes only choose its samples.
    if (is_clock(attr) && attr.sample_period != 0 && attr.exclude_user) return kNotUserMode;
    spec.source = is_clock(attr) ? Source::CpuTime : Source::Nothing;
    if (is_context_switches(attr)) spec.source = Source::Waits;
  }
  if (const auto refusal = missing_feature(attr)) return *refusal;
  spec.period = first_period(spec, attr);
  return spec;
}

uint64_t first_period(const pmu::CounterSpec& spec, const perf_event_attr& attr) {
  if (attr.sample_period == 0) return 0;
  if (spec.source == Source::Waits) return attr.sample_period;
  if (spec.source != Source::Hardware) {
    return attr.freq ? kSecond / attr.sample_freq
                     : std::max<uint64_t>(attr.sample_period, kShortestClockPeriod);
  }
  if (!attr.freq) return attr.sample_period;
  return guessed_rate(spec.event) / attr.sample_freq;
}

uint64_t next_period(uint64_t period, uint64_t nanoseconds, uint64_t frequency) {
  const double ratio =
      static_cast<double>(kSecond) / static_cast<double>(frequency * std::max<uint64_t>(nanoseconds, 1));
  // A quarter of the way there, since one interval says little.
  const double next = static_cast<double>(period) * (3 + std::min(ratio, 9.0)) / 4;
  return static_cast<uint64_t>(std::min(next + 1, 1e15));
}

bool wants_memory_details(const perf_event_attr& attr) {
  return (attr.precise_ip != 0 || attr.type == kIbsOpType) &&
         wants(attr, PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_TYPE);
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
