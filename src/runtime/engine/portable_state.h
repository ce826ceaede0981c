// The portable CPU's saved vector registers. Real CPUs differ in which components they have, in when
// they call one unused, and in what they keep of the last x87 instruction.
#pragma once

#include "runtime/engine/cpu.h"

namespace skidless::engine {

// Turns the host's XSAVE image into the portable CPU's.
void make_portable(std::span<std::byte> image);

// Performs the fxsave or xsave at pc.
Performed save_portable_state(const Trap& trap, Cpu& cpu);
// Performs the xrstor at pc. The host's could touch the bytes of its own further components.
Performed restore_portable_state(Cpu& cpu);

}  // namespace skidless::engine
