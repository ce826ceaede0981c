// Which instructions the portable CPU has.
#pragma once

#include <Zydis/DecoderTypes.h>

#include <cstdint>

namespace skidless::x86 {

enum class Portability : uint8_t {
  Portable,
  // CPUID denies it, but it has no state and the same result on every CPU that has it. So it runs.
  FromHost,
  // It has registers that nothing would save, or a result that depends on the host.
  Absent,
};
Portability portability_of(const ZydisDecodedInstruction& decoded);

}  // namespace skidless::x86
