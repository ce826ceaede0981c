#include "common/perf/raw_codes.h"

#include <algorithm>
#include <bit>

namespace skidless::perf {
namespace {

using counts::Event;

constexpr Counted kInstructions{Event::Instructions};
constexpr Counted kCycles{Event::Cycles};
constexpr Counted kBranches{Event::Branches};
constexpr Counted kConditional{Event::ConditionalBranches};
constexpr Counted kConditionalTaken{Event::ConditionalBranches, pmu::Outcome::Taken};
constexpr Counted kNotTaken{Event::ConditionalBranches, pmu::Outcome::NotTaken};
constexpr Counted kTaken{Event::TakenBranches};
constexpr Counted kCalls{Event::Calls};
constexpr Counted kReturns{Event::Returns};
constexpr Counted kLoads{Event::Loads};
constexpr Counted kStores{Event::Stores};
constexpr Counted kNever{.event = Event::Instructions, .never_happens = true};

constexpr Counted sum_of(Event first, std::initializer_list<Event> added,
                         std::initializer_list<Event> subtracted = {}) {
  Counted counted{first};
  for (const Event event : added) counted.others.added.add(event);
  for (const Event event : subtracted) counted.others.subtracted.add(event);
  return counted;
}

constexpr Counted kL1DataMisses = sum_of(Event::L1LoadMisses, {Event::L1StoreMisses});
constexpr Counted kL2FetchHits = sum_of(Event::L1FetchMisses, {}, {Event::L2FetchMisses});
constexpr Counted kL2LoadHits = sum_of(Event::L1LoadMisses, {}, {Event::L2LoadMisses});
constexpr Counted kL2StoreHits = sum_of(Event::L1StoreMisses, {}, {Event::L2StoreMisses});

// Each is named for the first core that had its event list, as far as our events go.
enum Core : uint16_t {
  kOtherIntel = 1 << 0,
  kSandyBridge = 1 << 1,
  kHaswellCore = 1 << 2,
  kSkylakeCore = 1 << 3,
  kSunnyCove = 1 << 4,
  kGoldenCove = 1 << 5,
  kLionCove = 1 << 6,
  kCougarCove = 1 << 7,
  kSilvermont = 1 << 8,
  kGracemont = 1 << 9,
  kDarkmont = 1 << 10,
  kOtherAmd = 1 << 11,
  kFirstZen = 1 << 12,
  kLaterZen = 1 << 13,
};
constexpr int kIntel = kOtherAmd - 1;
constexpr int kZen = kFirstZen | kLaterZen;
constexpr int kAmd = kOtherAmd | kZen;
constexpr int kBeforeSunnyCove = kSandyBridge | kHaswellCore | kSkylakeCore;
constexpr int kHaswellAndSkylake = kHaswellCore | kSkylakeCore;
constexpr int kEarlyCoves = kSunnyCove | kGoldenCove;
constexpr int kSkylakeToGoldenCove = kSkylakeCore | kEarlyCoves;
constexpr int kHaswellToGoldenCove = kHaswellCore | kSkylakeToGoldenCove;
constexpr int kUpToSunnyCove = kBeforeSunnyCove | kSunnyCove;
constexpr int kUpToLionCove = kBeforeSunnyCove | kEarlyCoves | kLionCove;
constexpr int kAtom = kSilvermont | kGracemont;
constexpr int kNewest = kCougarCove | kDarkmont;
constexpr int kKnownIntel = kIntel & ~kOtherIntel;
constexpr int kLargeCores = kUpToLionCove | kCougarCove;

constexpr uint64_t kUnitMask2 = uint64_t{1} << 40;

struct ListedCode {
  int cores;
  RawCode code;
};

// The first code for an event is the one that sysfs lists.
constexpr ListedCode kCodes[] = {
    {kIntel, {0x00c0, kInstructions}},
    {kIntel, {0x003c, kCycles}},
    {kIntel, {0x00c4, kBranches}},
    // Linux's names for the fixed counters.
    {kIntel, {0x0100, kInstructions}},
    {kIntel, {0x0200, kCycles}},
    {kIntel, {0x0300, kCycles}},

    {kBeforeSunnyCove, {0x01c0, kInstructions}},
    {kBeforeSunnyCove, {0x04c4, kBranches}},
    {kBeforeSunnyCove, {0x01c4, kConditional}},
    {kEarlyCoves, {0x11c4, kConditional}},
    {kEarlyCoves, {0x01c4, kConditionalTaken}},
    {kLionCove, {kUnitMask2 | 0x11c4, kConditional}},
    {kLionCove, {kUnitMask2 | 0x01c4, kConditionalTaken}},
    {kUpToLionCove, {0x10c4, kNotTaken}},
    {kUpToLionCove, {0x20c4, kTaken}},
    {kUpToLionCove, {0x02c4, kCalls}},
    {kUpToLionCove | kNewest, {0x08c4, kReturns}},

    {kNewest, {0x07c4, kConditional}},
    {kNewest, {0x03c4, kConditionalTaken}},
    {kNewest, {0x04c4, kNotTaken}},
    {kNewest, {0xfbc4, kTaken}},
    {kNewest, {0x30c4, kCalls}},

    {kAtom, {0x7ec4, kConditional}},
    {kAtom, {0xfec4, kConditionalTaken}},
    {kGracemont, {0xc0c4, kTaken}},
    {kAtom, {0xf9c4, kCalls}},
    {kAtom, {0xf7c4, kReturns}},

    // Some cores count the micro-operations that load or store. Ours has one for each such instruction.
    {kKnownIntel, {0x81d0, kLoads}},
    {kKnownIntel, {0x82d0, kStores}},
    {kLargeCores, {0x01cd, kLoads}},
    {kLargeCores, {0x02cd, kStores}},
    {kAmd, {0x0129, kLoads}},
    {kAmd, {0x0229, kStores}},

    {kAmd, {0x00c0, kInstructions}},
    {kAmd, {0x0076, kCycles}},
    {kAmd, {0x00c2, kBranches}},
    {kAmd, {0x00c4, kTaken}},
    {kAmd, {0x00c8, kReturns}},
    {kZen, {0x00d1, kConditional}},
    // Speculated locks, which rr asks about. Nothing is speculated here.
    {kZen, {0x0825, kNever}},

    {kIntel, {0x4f2e, {Event::CacheReferences}}},
    {kIntel, {0x412e, {Event::CacheMisses}}},
    {kIntel, {0x00c5, {Event::BranchMisses}}},
    {kBeforeSunnyCove, {0x04c5, {Event::BranchMisses}}},
    {kBeforeSunnyCove, {0x01c5, {Event::ConditionalMisses}}},
    {kEarlyCoves, {0x11c5, {Event::ConditionalMisses}}},
    // L1D.REPLACEMENT, and MEM_LOAD_RETIRED.
    {kSandyBridge | kHaswellToGoldenCove, {0x0151, kL1DataMisses}},
    {kHaswellToGoldenCove, {0x08d1, {Event::L1LoadMisses}}},
    {kHaswellToGoldenCove, {0x10d1, {Event::L2LoadMisses}}},
    {kHaswellToGoldenCove, {0x20d1, {Event::LlcLoadMisses}}},
    // L2_RQSTS. The models have no prefetcher.
    {kHaswellToGoldenCove, {0xe124, {Event::L1LoadMisses}}},
    {kHaswellToGoldenCove, {0xe224, {Event::L1StoreMisses}}},
    {kHaswellToGoldenCove, {0xe424, {Event::L1FetchMisses}}},
    {kHaswellToGoldenCove,
     {0xe724, sum_of(Event::L1LoadMisses, {Event::L1StoreMisses, Event::L1FetchMisses})}},
    {kHaswellToGoldenCove, {0x2124, {Event::L2LoadMisses}}},
    {kHaswellToGoldenCove, {0x2224, {Event::L2StoreMisses}}},
    {kHaswellToGoldenCove, {0x2424, {Event::L2FetchMisses}}},
    {kHaswellToGoldenCove, {0xc124, kL2LoadHits}},
    {kHaswellToGoldenCove, {0xc224, kL2StoreHits}},
    {kHaswellToGoldenCove, {0xc424, kL2FetchHits}},
    {kHaswellCore, {0x4424, kL2FetchHits}},
    {kHaswellAndSkylake, {0x3824, kNever}},
    {kSandyBridge, {0x0324, {Event::L1LoadMisses}}},
    {kSandyBridge, {0x0c24, {Event::L1StoreMisses}}},
    {kSandyBridge, {0x3024, {Event::L1FetchMisses}}},
    {kSandyBridge, {0x0824, {Event::L2StoreMisses}}},
    {kSandyBridge, {0x2024, {Event::L2FetchMisses}}},
    {kSandyBridge, {0x0124, kL2LoadHits}},
    {kSandyBridge, {0x0424, kL2StoreHits}},
    {kSandyBridge, {0x1024, kL2FetchHits}},
    // ICACHE.MISSES and L2_TRANS.
    {kSandyBridge | kHaswellCore, {0x0280, {Event::L1FetchMisses}}},
    {kSandyBridge | kHaswellCore, {0x01f0, {Event::L1LoadMisses}}},
    {kSandyBridge | kHaswellCore, {0x02f0, {Event::L1StoreMisses}}},
    // OFFCORE_REQUESTS.
    {kUpToSunnyCove, {0x01b0, {Event::L2LoadMisses}}},
    {kUpToSunnyCove, {0x08b0, {Event::L2LoadMisses}}},
    {kUpToSunnyCove, {0x04b0, {Event::L2StoreMisses}}},
    // Page walks.
    {kHaswellAndSkylake, {0x0108, {Event::TlbLoadMisses}}},
    {kSandyBridge, {0x8108, {Event::TlbLoadMisses}}},
    {kBeforeSunnyCove, {0x0149, {Event::TlbStoreMisses}}},
    {kBeforeSunnyCove, {0x0185, {Event::TlbFetchMisses}}},
    // The models have no pipeline to stall or to fill, and write no line back.
    {kHaswellAndSkylake, {0x01a2, kNever}},
    {kHaswellAndSkylake, {0x08a2, kNever}},
    {kHaswellAndSkylake, {0x180'01c2, kNever}},
    {kHaswellAndSkylake, {0x400'01c2, kNever}},
    {kHaswellAndSkylake, {0x400'1879, kNever}},
    {kHaswellAndSkylake, {0x400'2479, kNever}},
    {kSkylakeCore, {0x400'019c, kNever}},
    {kHaswellCore, {0x0279, kNever}},
    {kHaswellCore, {0x10f0, kNever}},
    // OFFCORE_RESPONSE: requests with any result of a snoop, and those that find a line in another core.
    {kHaswellCore, {0x01b7, {Event::CacheReferences}, 0x3f'8001'8fff}},
    {kHaswellCore, {0x01b7, kNever, 0x10'0001'8fff}},
    {kHaswellCore, {0x01b7, kNever, 0x08'0001'8fff}},
    {kSkylakeCore, {0x01b7, {Event::CacheReferences}, 0x3f'8001'85b7}},
    {kSkylakeCore, {0x01b7, {Event::CacheReferences}, 0x3f'8001'8007}},
    {kSkylakeCore, {0x01b7, kNever, 0x08'0001'85b7}},
    {kSkylakeCore, {0x01b7, kNever, 0x08'0001'8007}},

    {kAmd, {0x00c3, {Event::BranchMisses}}},
    {kAmd, {0x00c9, {Event::ReturnMisses}}},
    {kAmd, {0x00ca, {Event::IndirectMisses}}},
    {kFirstZen, {0x0040, sum_of(Event::Loads, {Event::Stores})}},
    {kFirstZen, {0x0081, {Event::L1FetchMisses}}},
    {kZen, {0x0729, sum_of(Event::Loads, {Event::Stores})}},
    // Requests to L2, and how they fared.
    {kZen, {0x1060, {Event::L1FetchMisses}}},
    {kZen, {0x4060, {Event::L1StoreMisses}}},
    {kZen, {0x8060, {Event::L1LoadMisses}}},
    {kZen, {0xe860, kL1DataMisses}},
    {kZen, {0x0164, {Event::L2FetchMisses}}},
    {kZen, {0x0664, kL2FetchHits}},
    {kZen, {0x0864, sum_of(Event::L2LoadMisses, {Event::L2StoreMisses})}},
    {kZen, {0x4064, kL2LoadHits}},
    {kZen,
     {0xf064,
      sum_of(Event::L1LoadMisses, {Event::L1StoreMisses}, {Event::L2LoadMisses, Event::L2StoreMisses})}},
    // A modelled TLB has one level, so nothing hits in a second.
    {kZen, {0xff45, sum_of(Event::TlbLoadMisses, {Event::TlbStoreMisses})}},
    {kZen, {0x0084, kNever}},
    {kZen, {0x0785, {Event::TlbFetchMisses}}},
    {kZen, {0x0f85, {Event::TlbFetchMisses}}},
};

bool is_one_of(const CpuModel& cpu, std::initializer_list<uint32_t> models) {
  return cpu.vendor == Vendor::Intel && cpu.family() == 6 && std::ranges::count(models, cpu.model()) != 0;
}

bool is_nova_lake(const CpuModel& cpu) {
  return cpu.vendor == Vendor::Intel && cpu.family() == 18 && (cpu.model() == 1 || cpu.model() == 3);
}

// Family 0x18 is Hygon's.
Core amd_core_of(const CpuModel& cpu) {
  if (cpu.family() < 0x17 || cpu.family() > 0x1a) return kOtherAmd;
  return cpu.family() == 0x18 || (cpu.family() == 0x17 && cpu.model() < 0x30) ? kFirstZen : kLaterZen;
}

// Each bit of the unit mask adds an event, from `first` on.
void add_unit_masks(uint64_t code, Event first, int bits, std::vector<RawCode>& codes) {
  for (uint64_t mask = 1; mask < uint64_t{1} << bits; mask++) {
    const uint64_t events = mask << static_cast<int>(first);
    codes.push_back({mask << 8 | code,
                     {.event = static_cast<Event>(std::countr_zero(events)),
                      .others = {.added = {events & (events - 1)}}}});
  }
}

Core core_of(const CpuModel& cpu) {
  if (cpu.vendor == Vendor::Amd) return amd_core_of(cpu);
  if (is_one_of(cpu, {0x2a, 0x2d, 0x3a, 0x3e})) return kSandyBridge;
  if (is_one_of(cpu, {0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56})) return kHaswellCore;
  if (is_one_of(cpu, {0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6})) return kSkylakeCore;
  if (is_one_of(cpu, {0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7})) return kSunnyCove;
  if (is_one_of(cpu, {0x8f, 0xcf, 0xad, 0xae, 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac, 0xb5}))
    return kGoldenCove;
  if (is_one_of(cpu, {0xbd, 0xc5, 0xc6})) return kLionCove;
  if (is_one_of(cpu, {0xcc, 0xd5, 0xe5}) || is_nova_lake(cpu)) return kCougarCove;
  if (is_one_of(cpu, {0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x57, 0x85, 0x5c, 0x5f, 0x7a, 0x86, 0x96, 0x9c}))
    return kSilvermont;
  if (is_one_of(cpu, {0xbe, 0xaf, 0xb6})) return kGracemont;
  return is_one_of(cpu, {0xdd}) ? kDarkmont : kOtherIntel;
}

}  // namespace

std::vector<RawCode> raw_codes(const CpuModel& cpu) {
  const Core core = core_of(cpu);
  std::vector<RawCode> codes;
  for (const auto& [cores, code] : kCodes) {
    if ((cores & core) != 0) codes.push_back(code);
  }
  if (core == kLaterZen) add_unit_masks(0x03, Event::FpAddOps, 4, codes);
  if ((core & kSkylakeToGoldenCove) != 0 || is_one_of(cpu, {0x3d, 0x47, 0x4f, 0x56}))
    add_unit_masks(0xc7, Event::FpScalarDouble, 8, codes);
  return codes;
}

bool has_topdown_metrics(const CpuModel& cpu) {
  return (core_of(cpu) & (kEarlyCoves | kLionCove | kCougarCove)) != 0;
}

bool is_hybrid(const CpuModel& cpu) {
  return (core_of(cpu) & (kLionCove | kCougarCove)) != 0 ||
         is_one_of(cpu, {0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac, 0xb5});
}

}  // namespace skidless::perf
