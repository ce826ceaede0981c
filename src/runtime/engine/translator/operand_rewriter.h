// Copies instructions into the cache. Only RIP-relative operands and the use of GS need changing.
#pragma once

#include "runtime/engine/engine.h"
#include "runtime/engine/translator/emitter.h"
#include "runtime/x86/instruction.h"

namespace skidless::engine {

// Whether its copy may need other registers than its own.
bool borrows_registers(const Instruction& instruction);

// The caller has put the guest's value in %r11 if the instruction uses it.
void copy_instruction(Emitter& out, const Decoder& decoder, const Instruction& instruction);

// Loads where an indirect jump or call goes into a register, which it spills. That is %rax or %rcx.
void load_branch_target(Emitter& out, const Decoder& decoder, const Instruction& branch,
                        Reg to = kAddressReg);

// In the shortest form.
void load_address(Emitter& out, Reg to, GuestAddr address);

}  // namespace skidless::engine
