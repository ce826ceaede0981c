#include "common/cpuid/cpuid.h"

#include <cpuid.h>

#include <initializer_list>

#include "common/cpuid/host_check.h"

namespace skidless::x86 {
namespace {

constexpr uint32_t bits(std::initializer_list<int> numbers) {
  uint32_t mask = 0;
  for (const int number : numbers) mask |= 1U << number;
  return mask;
}

constexpr uint32_t kStructuredLeaf = 7;
constexpr uint32_t kXsaveLeaf = 0xd;
constexpr uint32_t kAmxLeaf = 0x1e;
constexpr uint32_t kAvx10Leaf = 0x24;
constexpr uint32_t kApxLeaf = 0x29;
constexpr uint32_t kAmdFeatures = 0x8000'0008;
constexpr uint32_t kAmdFeatures2 = 0x8000'0021;

// Transactions (HLE, RTM) could roll back the counter; shadow stacks and user interrupts would see
// the cache's addresses.
constexpr uint32_t kHiddenEbx = bits({4, 11});
constexpr uint32_t kHiddenEcx = bits({7});
constexpr uint32_t kHiddenEdx = bits({5, 16});
// Zydis 4.0 knows no later extensions of subleaf 1 than AVX-VNNI and AVX512-BF16. Bits 10 to 12
// only say that rep strings are fast.
constexpr uint32_t kKnownSubleaf1Eax = bits({4, 5, 10, 11, 12});
// AVX512-BMM.
constexpr uint32_t kHiddenAmdEax = bits({23});

// x87, SSE, AVX, MPX and AVX-512. The runtime never touches AMX tiles or PKRU, so they stay live.
constexpr uint64_t kSwitchedState = 0xff;
constexpr int kPkruComponent = 9;
constexpr int kTileDataComponent = 18;
constexpr uint32_t kTileState = bits({17, kTileDataComponent});
constexpr uint32_t kRdpru = bits({4});

}  // namespace

CpuidResult host_cpuid(uint32_t leaf, uint32_t subleaf) {
  CpuidResult result;
  __cpuid_count(leaf, subleaf, result.eax, result.ebx, result.ecx, result.edx);
  return result;
}

CpuidResult guest_cpuid(uint32_t leaf, uint32_t subleaf) {
  CpuidResult result = host_cpuid(leaf, subleaf);
  if (leaf == kStructuredLeaf && subleaf == 0) {
    result.ebx &= ~kHiddenEbx;
    result.ecx &= ~kHiddenEcx;
    result.edx &= ~kHiddenEdx;
  } else if (leaf == kStructuredLeaf && subleaf == 1) {
    result = {.eax = result.eax & kKnownSubleaf1Eax};
  } else if (leaf == kAvx10Leaf || leaf == kApxLeaf || (leaf == kAmxLeaf && subleaf != 0)) {
    result = {};
  } else if (leaf == kAmdFeatures2) {
    result.eax &= ~kHiddenAmdEax;
  }
  return result;
}

Result<HostCpu> HostCpu::probe() {
  if (const Result<> fit = check_host(HostFacts::of_this_machine()); !fit) return fit.error();
  uint32_t enabled = 0;
  asm("xgetbv" : "=a"(enabled) : "c"(0) : "edx");

  HostCpu cpu;
  constexpr uint32_t kHygon = 0x6f677948;
  const uint32_t vendor = host_cpuid(0).ebx;
  cpu.amd = vendor == signature_AMD_ebx || vendor == kHygon;
  cpu.xsave_mask = enabled & kSwitchedState;
  cpu.xsave_size = 576;  // the legacy area and the header
  for (uint32_t component = 2; component <= kPkruComponent; component++) {
    if ((enabled >> component & 1) == 0) continue;
    const CpuidResult place = host_cpuid(kXsaveLeaf, component);
    cpu.xsave_size = std::max(cpu.xsave_size, place.ebx + place.eax);
    if (component == kPkruComponent) cpu.pkru_offset = place.ebx;
  }
  if ((enabled & kTileState) == kTileState) {
    const CpuidResult data = host_cpuid(kXsaveLeaf, kTileDataComponent);
    cpu.tile_mask = kTileState;
    cpu.size_with_tiles = data.ebx + data.eax;
  }
  const CpuidResult structured = host_cpuid(kStructuredLeaf);
  cpu.has_rdrand = (host_cpuid(1).ecx & bit_RDRND) != 0;
  cpu.has_rdseed = (structured.ebx & bit_RDSEED) != 0;
  cpu.has_rdpid = (structured.ecx & bit_RDPID) != 0;
  cpu.has_waitpkg = (structured.ecx & bit_WAITPKG) != 0;
  cpu.has_rdpru = cpu.amd && (host_cpuid(kAmdFeatures).ebx & kRdpru) != 0;
  return cpu;
}

}  // namespace skidless::x86
