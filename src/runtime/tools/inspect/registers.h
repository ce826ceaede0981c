#pragma once

#include "common/replay_rpc/messages.h"
#include "runtime/engine/cpu.h"

namespace skidless::inspect {

// `number` is a replay_rpc::General.
uint64_t general_register(const x86::Registers& registers, size_t number);

replay_rpc::Registers registers_of(const engine::Cpu& cpu);
// False if the CPU could not hold them.
bool set_registers(engine::Cpu& cpu, const replay_rpc::Registers& wanted);

}  // namespace skidless::inspect
