// The portable CPU's saved vector registers. Real CPUs differ in which components they have, in when
// they call one unused, and in what they keep of the last x87 instruction.
#pragma once

#include "x86/instruction.h"
#include "x86/vector_state.h"

namespace skidless::x86 {

// Turns the host's XSAVE image into the portable CPU's.
void make_portable(VectorState::Image& image);

// Performs the fxsave or xsave at pc. Returns false if that faults.
bool save_portable_state(const Trap& trap, const Registers& registers, const VectorState& vectors);
// The fault, then.
Fault fault_of_saving(const Trap& trap, const Registers& registers);

}  // namespace skidless::x86
