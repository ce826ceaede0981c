// A CPU that every Intel and AMD machine with AVX2 can stand in for: x86-64-v3, with one core, and with
// a fixed model and caches. Programs choose their code by what cpuid says, so they then run the same
// instructions everywhere.
#include <cpuid.h>

#include <cstring>

#include "base/units.h"
#include "common/cpuid/cpuid.h"

namespace skidless::x86 {
namespace {

// Family 6, model 60: Haswell, the first with AVX2.
constexpr uint32_t kSignature = 0x306c3;
constexpr uint32_t kLineSize = 64;
constexpr uint32_t kLastLeaf = 0xd;
constexpr char kBrand[48] = "skidless portable x86-64-v3 CPU @ 1.00GHz";

// FPU, VME, DE, PSE, TSC, MSR, PAE, MCE, CX8, APIC, SEP, MTRR, PGE, MCA, CMOV, PAT, PSE36, CLFLUSH, MMX,
// FXSR, SSE and SSE2.
constexpr uint32_t kBaselineFeatures = 0x078b'fbff;
constexpr uint32_t kFeatures = bit_SSE3 | bit_SSSE3 | bit_FMA | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 |
                               bit_MOVBE | bit_POPCNT | bit_XSAVE | bit_OSXSAVE | bit_AVX | bit_F16C;
constexpr uint32_t kStructuredFeatures = bit_FSGSBASE | bit_BMI | bit_AVX2 | bit_BMI2;
// SYSCALL, NX, RDTSCP and long mode.
constexpr uint32_t kLongModeFeatures = 1 << 11 | 1 << 20 | 1 << 27 | 1 << 29;

enum CacheType : uint32_t { Data = 1, Code, Unified };

constexpr CpuidResult cache(CacheType type, uint32_t level, uint32_t size, uint32_t ways) {
  constexpr uint32_t kInitialisesItself = 1 << 8;
  return {type | level << 5 | kInitialisesItself, (kLineSize - 1) | (ways - 1) << 22,
          size / ways / kLineSize - 1};
}

constexpr CpuidResult kCaches[] = {cache(Data, 1, 32 * kKiB, 8), cache(Code, 1, 32 * kKiB, 8),
                                   cache(Unified, 2, 256 * kKiB, 8), cache(Unified, 3, 8 * kMiB, 16)};

// One thread in the core, and one core in the package.
CpuidResult topology(uint32_t level) {
  level &= 0xff;
  return level < 2 ? CpuidResult{.ebx = 1, .ecx = level | (level + 1) << 8} : CpuidResult{.ecx = level};
}

CpuidResult xsave_layout(uint32_t component) {
  if (component == 0) return {kPortableComponents, kPortableStateSize, kPortableStateSize};
  return component == 2 ? CpuidResult{256, 576} : CpuidResult{};
}

CpuidResult brand(uint32_t part) {
  uint32_t words[4];
  std::memcpy(words, &kBrand[part * sizeof words], sizeof words);
  return {words[0], words[1], words[2], words[3]};
}

}  // namespace

CpuidResult portable_cpuid(uint32_t leaf, uint32_t subleaf) {
  switch (leaf) {
    case 0: return {kLastLeaf, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
    case 1: return {kSignature, kLineSize / 8 << 8 | 1 << 16, kFeatures, kBaselineFeatures};
    case 2: return {0xff01};  // "see leaf 4"
    case 4: return subleaf < std::size(kCaches) ? kCaches[subleaf] : CpuidResult{};
    case 7: return {.ebx = subleaf == 0 ? kStructuredFeatures : 0};
    case 0xb: return topology(subleaf);
    case 0xd: return xsave_layout(subleaf);
    case kExtendedLeaves: return {kExtendedLeaves + 8};
    case kExtendedLeaves + 1: return {.ecx = bit_LAHF_LM | bit_LZCNT, .edx = kLongModeFeatures};
    case kExtendedLeaves + 2:
    case kExtendedLeaves + 3:
    case kExtendedLeaves + 4: return brand(leaf - kExtendedLeaves - 2);
    case kExtendedLeaves + 6:
      return {.ecx = 256 << 16 | 6 << 12 | kLineSize};  // the second-level cache again
    case kExtendedLeaves + 8: return {48 << 8 | 39};    // virtual and physical address bits
    default: return {};
  }
}

}  // namespace skidless::x86
