#pragma once

#include "common/replay_rpc/messages.h"
#include "runtime/engine/cpu.h"

namespace skidless::inspect {

// `number` is a tether::General.
uint64_t general_register(const x86::Registers& registers, size_t number);

tether::Registers registers_of(const x86::Cpu& cpu);
// False if the CPU could not hold them.
bool set_registers(x86::Cpu& cpu, const tether::Registers& wanted);

}  // namespace skidless::inspect
