// The linker puts this between a test's runtime and the host's cpuid. The host then seems to be of the other
// vendor, with another model and other caches, and without AVX2 and AVX-512.
#include <cpuid.h>

#include "common/cpuid/cpuid.h"

using skidless::x86::CpuidResult;

CpuidResult real_cpuid(uint32_t leaf, uint32_t subleaf) asm("__real__ZN8skidless3x8611guest_cpuidEjj");
CpuidResult other_cpuid(uint32_t leaf, uint32_t subleaf) asm("__wrap__ZN8skidless3x8611guest_cpuidEjj");

CpuidResult other_cpuid(uint32_t leaf, uint32_t subleaf) {
  const CpuidResult real = real_cpuid(leaf, subleaf);
  switch (leaf) {
    case 0:
      if (real.ebx == signature_AMD_ebx)
        return {7, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
      return {7, signature_AMD_ebx, signature_AMD_ecx, signature_AMD_edx};
    case 1: return {0x106a5, real.ebx, real.ecx & ~uint32_t{bit_AVX | bit_FMA | bit_F16C}, real.edx};
    case 2: return {0x2c7d01};
    case 4:
    case 7: return {};
    case 0x8000'0005: return {.ecx = 16 << 24 | 0x040140, .edx = 16 << 24 | 0x040140};
    case 0x8000'0006: return {.ecx = 128 << 16 | 0x6140};
    default: return real;
  }
}
