#include "perf/event_codes.h"

#include <algorithm>
#include <cerrno>

namespace skidless::perf {
namespace {

using counts::Event;

constexpr Refusal kInvalid{EINVAL};
// Clients try such events all the time and expect this answer, so it is not reported.
constexpr Refusal kCannotCount{ENOENT};

constexpr RawCode kIntel[] = {
    {0x00c0, Event::Instructions, "instructions"},
    {0x01c0, Event::Instructions},
    {0x0100, Event::Instructions},
    {0x003c, Event::Cycles, "cpu-cycles"},
    {0x0200, Event::Cycles},
    {0x0300, Event::Cycles, "ref-cycles"},
    {0x00c4, Event::Branches, "branch-instructions"},
    {0x04c4, Event::Branches},
    {0x01c4, Event::ConditionalBranches, "conditional-branches"},
    {0x11c4, Event::ConditionalBranches},
    {0x7ec4, Event::ConditionalBranches},
    {0x20c4, Event::TakenBranches, "taken-branches"},
    {0x02c4, Event::Calls, "calls"},
    {0x08c4, Event::Returns, "returns"},
    {0x81d0, Event::Loads, "mem-loads"},
    {0x01cd, Event::Loads},
    {0x82d0, Event::Stores, "mem-stores"},
    {0x02cd, Event::Stores},
};

constexpr RawCode kAmd[] = {
    {0x00c0, Event::Instructions, "instructions"},
    {0x0076, Event::Cycles, "cpu-cycles"},
    {0x00c2, Event::Branches, "branch-instructions"},
    {0x00d1, Event::ConditionalBranches, "conditional-branches"},
    {0x00c4, Event::TakenBranches, "taken-branches"},
    {0x00c8, Event::Returns, "returns"},
    {0x0129, Event::Loads, "mem-loads"},
    {0x0229, Event::Stores, "mem-stores"},
};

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

}  // namespace

bool is_hardware_type(uint32_t type) {
  return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
}

std::span<const RawCode> raw_codes(Vendor vendor) {
  return vendor == Vendor::Amd ? std::span<const RawCode>(kAmd) : std::span<const RawCode>(kIntel);
}

Result<Event, Refusal> event_for(const perf_event_attr& attr, Vendor vendor) {
  if (attr.type == PERF_TYPE_RAW) {
    const auto codes = raw_codes(vendor);
    const auto found = std::ranges::find(codes, attr.config & ~kIgnoredRawBits, &RawCode::config);
    if (found == codes.end()) return kCannotCount;
    return found->event;
  }
  // The upper half may name a PMU.
  if (const uint64_t pmu = attr.config >> PERF_PMU_TYPE_SHIFT; pmu != 0 && pmu != PERF_TYPE_RAW)
    return kCannotCount;
  const uint64_t config = attr.config & PERF_HW_EVENT_MASK;
  return attr.type == PERF_TYPE_HARDWARE ? generic_event(config) : cache_event(config);
}

}  // namespace skidless::perf
