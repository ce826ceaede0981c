// A CPU that every Intel and AMD machine with AVX2 can stand in for: x86-64-v3, with one core, and with
// a fixed model and caches. Programs choose their code by what cpuid says, so they then run the same
// instructions everywhere.
#pragma once

#include "common/cpuid/cpuid.h"

namespace skidless::x86 {

// XCR0: x87, SSE and AVX.
inline constexpr uint64_t kPortableComponents = 7;
inline constexpr uint32_t kPortableStateSize = 832;

CpuidResult portable_cpuid(uint32_t leaf, uint32_t subleaf);

}  // namespace skidless::x86
