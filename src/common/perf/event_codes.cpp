#include "common/perf/event_codes.h"

#include <cerrno>

#include "common/perf/memory_access.h"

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
    case PERF_COUNT_HW_BRANCH_MISSES: return Event::BranchMisses;
    case PERF_COUNT_HW_CACHE_REFERENCES: return Event::CacheReferences;
    case PERF_COUNT_HW_CACHE_MISSES: return Event::CacheMisses;
    default: return config < PERF_COUNT_HW_MAX ? kCannotCount : kInvalid;
  }
}

struct CacheEvents {
  uint64_t cache;
  uint64_t operation;
  Event accesses;
  Event misses;
};
constexpr uint64_t kRead = PERF_COUNT_HW_CACHE_OP_READ;
constexpr uint64_t kWrite = PERF_COUNT_HW_CACHE_OP_WRITE;
constexpr CacheEvents kCacheEvents[] = {
    {PERF_COUNT_HW_CACHE_L1D, kRead, Event::Loads, Event::L1LoadMisses},
    {PERF_COUNT_HW_CACHE_L1D, kWrite, Event::Stores, Event::L1StoreMisses},
    {PERF_COUNT_HW_CACHE_L1I, kRead, Event::Instructions, Event::L1FetchMisses},
    {PERF_COUNT_HW_CACHE_LL, kRead, Event::L2LoadMisses, Event::LlcLoadMisses},
    {PERF_COUNT_HW_CACHE_LL, kWrite, Event::L2StoreMisses, Event::LlcStoreMisses},
    {PERF_COUNT_HW_CACHE_DTLB, kRead, Event::Loads, Event::TlbLoadMisses},
    {PERF_COUNT_HW_CACHE_DTLB, kWrite, Event::Stores, Event::TlbStoreMisses},
    {PERF_COUNT_HW_CACHE_ITLB, kRead, Event::L1FetchMisses, Event::TlbFetchMisses},
    {PERF_COUNT_HW_CACHE_BPU, kRead, Event::Branches, Event::BranchMisses}};

Result<Event, Refusal> cache_event(uint64_t config) {
  const uint64_t cache = config & 0xff;
  const uint64_t operation = config >> 8 & 0xff;
  const uint64_t result = config >> 16 & 0xff;
  if (cache >= PERF_COUNT_HW_CACHE_MAX || operation >= PERF_COUNT_HW_CACHE_OP_MAX ||
      result >= PERF_COUNT_HW_CACHE_RESULT_MAX) {
    return kInvalid;
  }
  for (const CacheEvents& events : kCacheEvents) {
    if (events.cache == cache && events.operation == operation)
      return result == PERF_COUNT_HW_CACHE_RESULT_MISS ? events.misses : events.accesses;
  }
  return kCannotCount;
}

Result<Counted, Refusal> raw_event(const perf_event_attr& attr, uint64_t config1, const CpuModel& cpu) {
  for (const RawCode& code : raw_codes(cpu)) {
    if (code.config == (attr.config & ~kIgnoredRawBits) && code.config1 == config1) return code.counted;
  }
  // As a kernel without transactions answers. rr then tries again without them.
  constexpr uint64_t kTransactionBits = uint64_t{3} << 32;
  return cpu.vendor == Vendor::Intel && (attr.config & kTransactionBits) != 0 ? kInvalid : kUnknownRawCode;
}

Result<Counted, Refusal> ibs_event(uint64_t config, const CpuModel& cpu) {
  constexpr uint64_t kCountsOperations = 1 << 19;
  if (cpu.vendor != Vendor::Amd) return kCannotCount;
  if ((config & ~kCountsOperations) != 0) return kInvalid;
  return Counted{config != 0 ? Event::Instructions : Event::Cycles};
}

Result<Counted, Refusal> event_by_config(const perf_event_attr& attr, const CpuModel& cpu) {
  if (attr.type == kIbsOpType) return ibs_event(attr.config, cpu);
  if (const uint64_t own = (attr.config2 & kOwnEventMask) >> kOwnEventShift; own != 0) {
    const auto event = static_cast<Event>(own - 1);
    if (attr.type != PERF_TYPE_RAW || attr.config != 0 || own > counts::kEventCount ||
        event == Event::Syscalls)
      return kUnknownRawCode;
    return Counted{event};
  }
  if (attr.type == PERF_TYPE_RAW) return raw_event(attr, 0, cpu);
  // The upper half may name a PMU.
  if (const uint64_t pmu = attr.config >> PERF_PMU_TYPE_SHIFT; pmu != 0 && pmu != PERF_TYPE_RAW)
    return kCannotCount;
  const uint64_t config = attr.config & PERF_HW_EVENT_MASK;
  const auto event = attr.type == PERF_TYPE_HARDWARE ? generic_event(config) : cache_event(config);
  if (!event) return event.error();
  return Counted{*event};
}

}  // namespace

bool is_hardware_type(uint32_t type) {
  return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW ||
         type == kIbsOpType;
}

Result<Counted, Refusal> event_for(const perf_event_attr& attr, const CpuModel& cpu) {
  constexpr uint64_t kLongestLdlat = 0xffff;
  if (attr.type == PERF_TYPE_RAW && attr.config1 != 0) {
    if (auto counted = raw_event(attr, attr.config1, cpu)) return counted;
  }
  auto counted = event_by_config(attr, cpu);
  if (!counted || attr.config1 == 0 || counted->never_happens) return counted;
  if (*counted != Counted{Event::Loads} || attr.config1 > kLongestLdlat) return kUnknownConfig1;
  const auto event = loads_slower_than(attr.config1);
  return Counted{.event = event.value_or(Event::Loads), .never_happens = !event};
}

}  // namespace skidless::perf
