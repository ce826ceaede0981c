#include "common/perf/event_codes.h"

#include <cerrno>

namespace skidless::perf {
namespace {

using counts::Event;

constexpr Refusal kInvalid{EINVAL};
// Clients try such events all the time and expect this answer, so it is not reported.
constexpr Refusal kCannotCount{ENOENT};
constexpr Refusal kUnknownRawCode{
    ENOENT, "a raw event",
    "on the CPU model that is shown, its code means nothing that skidless counts exactly"};

// User mode, kernel mode, interrupt and enable: the kernel sets these itself.
constexpr uint64_t kIgnoredRawBits = 0x53'0000;

Result<Event, Refusal> generic_event(uint64_t config) {
  switch (config) {
    case PERF_COUNT_HW_CPU_CYCLES:
    case PERF_COUNT_HW_REF_CPU_CYCLES: return Event::Cycles;
    case PERF_COUNT_HW_INSTRUCTIONS: return Event::Instructions;
    case PERF_COUNT_HW_BRANCH_INSTRUCTIONS: return Event::Branches;
    default: return config < PERF_COUNT_HW_MAX ? kCannotCount : kInvalid;
  }
}

Result<Event, Refusal> cache_event(uint64_t config) {
  const uint64_t cache = config & 0xff;
  const uint64_t operation = config >> 8 & 0xff;
  const uint64_t result = config >> 16 & 0xff;
  if (cache >= PERF_COUNT_HW_CACHE_MAX || operation >= PERF_COUNT_HW_CACHE_OP_MAX ||
      result >= PERF_COUNT_HW_CACHE_RESULT_MAX) {
    return kInvalid;
  }
  if (result != PERF_COUNT_HW_CACHE_RESULT_ACCESS || operation == PERF_COUNT_HW_CACHE_OP_PREFETCH)
    return kCannotCount;
  const bool reads = operation == PERF_COUNT_HW_CACHE_OP_READ;
  if (cache == PERF_COUNT_HW_CACHE_L1D || cache == PERF_COUNT_HW_CACHE_DTLB)
    return reads ? Event::Loads : Event::Stores;
  if (cache == PERF_COUNT_HW_CACHE_BPU && reads) return Event::Branches;
  return kCannotCount;
}

Result<Counted, Refusal> raw_event(uint64_t config, const CpuModel& cpu) {
  for (const RawCode& code : raw_codes(cpu)) {
    if (code.config == config) return code.counted;
  }
  return kUnknownRawCode;
}

}  // namespace

bool is_hardware_type(uint32_t type) {
  return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
}

Result<Counted, Refusal> event_for(const perf_event_attr& attr, const CpuModel& cpu) {
  if (const uint64_t own = (attr.config2 & kOwnEventMask) >> kOwnEventShift; own != 0) {
    const auto event = static_cast<Event>(own - 1);
    if (attr.type != PERF_TYPE_RAW || attr.config != 0 || own > counts::kEventCount ||
        event == Event::Syscalls)
      return kUnknownRawCode;
    return Counted{event};
  }
  if (attr.type == PERF_TYPE_RAW) return raw_event(attr.config & ~kIgnoredRawBits, cpu);
  // The upper half may name a PMU.
  if (const uint64_t pmu = attr.config >> PERF_PMU_TYPE_SHIFT; pmu != 0 && pmu != PERF_TYPE_RAW)
    return kCannotCount;
  const uint64_t config = attr.config & PERF_HW_EVENT_MASK;
  const auto event = attr.type == PERF_TYPE_HARDWARE ? generic_event(config) : cache_event(config);
  if (!event) return event.error();
  return Counted{*event};
}

}  // namespace skidless::perf
