// Which instructions the portable CPU has, and the words for one that skidless does not run.
#pragma once

#include <Zydis/DecoderTypes.h>

#include <optional>
#include <string>

#include "base/units.h"

namespace skidless::x86 {

enum class Portability : uint8_t {
  Portable,
  // CPUID denies it, but it has no state and the same result on every CPU that has it. So it runs.
  FromHost,
  // It has registers that nothing would save, or a result that depends on the host.
  Absent,
};
Portability portability_of(const ZydisDecodedInstruction& decoded);

struct Refusal {
  std::string what;
  std::string reason;
};

// For an instruction that has raised SIGILL. Nothing if a CPU like the one that the guest sees would, too.
std::optional<Refusal> refusal_at(GuestAddr pc, bool portable_cpu);

// Its mnemonic and its extension.
std::string describe_instruction_at(GuestAddr pc);

}  // namespace skidless::x86
