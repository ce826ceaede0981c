#pragma once

#include <cstdint>

#include "base/result.h"

namespace skidless::x86 {

inline constexpr uint32_t kExtendedLeaves = 0x8000'0000;

struct CpuidResult {
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
};

CpuidResult host_cpuid(uint32_t leaf, uint32_t subleaf = 0);

// The host's answer, less the extensions that we cannot decode or translate.
CpuidResult guest_cpuid(uint32_t leaf, uint32_t subleaf);

// What the engine needs to know of the host. In a virtual machine, each cpuid takes microseconds,
// so a run asks once and hands this from process to process.
struct HostCpu {
  bool amd = false;
  uint32_t xsave_size = 0;
  uint64_t xsave_mask = 0;
  uint32_t pkru_offset = 0;  // in an XSAVE area; 0 without protection keys
  // AMX's components, and the size of an XSAVE area with them.
  uint64_t tile_mask = 0;
  uint32_t size_with_tiles = 0;
  // Instructions that the runtime performs for the guest.
  bool has_rdrand = false;
  bool has_rdseed = false;
  bool has_rdpid = false;
  bool has_rdpru = false;
  bool has_waitpkg = false;

  static Result<HostCpu> probe();
};

// XCR0: x87, SSE and AVX.
inline constexpr uint64_t kPortableComponents = 7;
inline constexpr uint32_t kPortableStateSize = 832;

CpuidResult portable_cpuid(uint32_t leaf, uint32_t subleaf);

}  // namespace skidless::x86
