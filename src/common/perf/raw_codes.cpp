#include "common/perf/raw_codes.h"

#include <algorithm>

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

// Each is named for the first core that had its event list, as far as our events go.
enum Core : uint16_t {
  kOtherIntel = 1 << 0,
  kSandyBridge = 1 << 1,
  kSkylakeCore = 1 << 2,
  kSunnyCove = 1 << 3,
  kLionCove = 1 << 4,
  kCougarCove = 1 << 5,
  kSilvermont = 1 << 6,
  kGracemont = 1 << 7,
  kDarkmont = 1 << 8,
  kOtherAmd = 1 << 9,
  kZen = 1 << 10,
};
constexpr int kIntel = kOtherAmd - 1;
constexpr int kAmd = kOtherAmd | kZen;
constexpr int kBeforeSunnyCove = kSandyBridge | kSkylakeCore;
constexpr int kUpToLionCove = kBeforeSunnyCove | kSunnyCove | kLionCove;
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
    {kSunnyCove, {0x11c4, kConditional}},
    {kSunnyCove, {0x01c4, kConditionalTaken}},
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
    {kZen, {0x0825, {.event = Event::Instructions, .never_happens = true}}},
};

bool is_one_of(const CpuModel& cpu, std::initializer_list<uint32_t> models) {
  return cpu.vendor == Vendor::Intel && cpu.family() == 6 && std::ranges::count(models, cpu.model()) != 0;
}

bool is_nova_lake(const CpuModel& cpu) {
  return cpu.vendor == Vendor::Intel && cpu.family() == 18 && (cpu.model() == 1 || cpu.model() == 3);
}

Core core_of(const CpuModel& cpu) {
  if (cpu.vendor == Vendor::Amd) return cpu.family() >= 0x17 && cpu.family() <= 0x1a ? kZen : kOtherAmd;
  if (is_one_of(cpu, {0x2a, 0x2d, 0x3a, 0x3e, 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56}))
    return kSandyBridge;
  if (is_one_of(cpu, {0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6})) return kSkylakeCore;
  if (is_one_of(cpu, {0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7, 0x8f, 0xcf, 0xad, 0xae, 0x97, 0x9a, 0xb7,
                      0xba, 0xbf, 0xaa, 0xac, 0xb5})) {
    return kSunnyCove;
  }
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
  return codes;
}

bool has_topdown_metrics(const CpuModel& cpu) {
  return (core_of(cpu) & (kSunnyCove | kLionCove | kCougarCove)) != 0;
}

bool is_hybrid(const CpuModel& cpu) {
  return (core_of(cpu) & (kLionCove | kCougarCove)) != 0 ||
         is_one_of(cpu, {0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac, 0xb5});
}

}  // namespace skidless::perf
