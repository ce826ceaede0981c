#pragma once

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Performs an instruction whose result comes from outside the program: by a tool, or else on the
// host.
engine::Performed supply_outside_result(Thread& thread, const x86::Trap& trap);

// Gives rdrand or rdseed its result.
void store_random(x86::Registers& registers, const x86::Trap& trap, uint64_t value, bool valid);

}  // namespace skidless::guest
