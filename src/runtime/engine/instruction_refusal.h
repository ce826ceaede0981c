// Names an instruction that skidless does not run, for the report.
#pragma once

#include <optional>
#include <string>

#include "base/units.h"

namespace skidless::engine {

struct Refusal {
  std::string what;
  std::string reason;
};

// For an instruction that has raised SIGILL. Nothing if a CPU like the one that the guest sees would, too.
std::optional<Refusal> refusal_at(GuestAddr pc, bool portable_cpu);

// Its mnemonic and its extension.
std::string describe_instruction_at(GuestAddr pc);

}  // namespace skidless::engine
