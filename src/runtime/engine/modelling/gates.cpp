#include "runtime/engine/modelling/gates.h"

#include <bit>

#include "runtime/x86/opcodes.h"

namespace skidless::engine {
namespace {

constexpr ThreadWord kGateRoutine = model_word(offsetof(ModelWords, gate_routine));
constexpr ThreadWord kCredit = model_word(offsetof(ModelWords, credit));
constexpr ThreadWord kBranchOutcome = model_word(offsetof(ModelWords, branch_outcome));
constexpr ThreadWord kGate = model_word(offsetof(ModelWords, gate));

Gate::Branch emit_outcome(Emitter& out, const Instruction& instruction) {
  if (instruction.flow == Flow::Branch && instruction.target != instruction.next()) {
    out.hot().set_byte_if(instruction.opcode, kBranchOutcome);
    return Gate::Branch::IsTakenIfOutcome;
  }
  if (instruction.is_conditional()) return Gate::Branch::Unknown;
  if (instruction.flow == Flow::Return) return Gate::Branch::GoesWhereItLoads;
  if (instruction.flow != Flow::IndirectJump && instruction.flow != Flow::IndirectCall)
    return Gate::Branch::None;
  const uint8_t modrm = instruction.bytes[instruction.modrm_offset];
  if (modrm >> 6 != 3) return Gate::Branch::GoesWhereItLoads;
  const auto reg = static_cast<Reg>((modrm & 7) + (instruction.extended_base ? 8 : 0));
  if (reg == kCounterReg) out.hold(Holder::Guest);
  out.hot().mov(kBranchOutcome, reg);
  return Gate::Branch::GoesToOutcome;
}

}  // namespace

//        mov   %rcx, %gs:spill
//        mov   %gs:credit, %rcx
//        lea   -1(%rcx), %rcx
//        jrcxz 1f
//        jmp   3f
//     1: movl  $gate, %gs:gate
//        lea   2f(%rip), %rcx
//        jmp   *%gs:routine          it comes back with the new credit in %rcx
//     2: jrcxz stub
//     3: mov   %rcx, %gs:credit
//        mov   %gs:spill, %rcx
void emit_gate(const Site& site, const Instruction& instruction, GateKind kind) {
  Emitter& out = site.out;
  Assembler& code = out.hot();
  const Gate gate{static_cast<uint16_t>(instruction.pc.raw), emit_outcome(out, instruction)};
  out.spill(Reg::Rcx);
  uint16_t behind_skip = 0;
  if (kind == GateKind::TakesCredit) {
    code.mov(Reg::Rcx, kCredit);
    code.lea(Reg::Rcx, {Reg::Rcx, -1});
    code.bytes({kJrcxz, 2, kShortJmp, 0});
    behind_skip = code.size();
  }
  code.mov32(kGate, std::bit_cast<uint32_t>(gate));
  code.begin_lea_rip(Reg::Rcx);
  code.value(0);
  const uint16_t behind_lea = code.size();
  code.jmp(kGateRoutine);
  code.patch(behind_lea - 4, code.size() - behind_lea);
  code.bytes({kJrcxz, kIntoNop, NOP_HIDING_JMP});
  out.displacement_to_stub(out.add_exit({.target = out.pc(), .place = out.place(), .kind = ExitKind::Leave}));
  if (behind_skip != 0) code.patch(behind_skip - 1, static_cast<uint8_t>(code.size() - behind_skip));
  code.mov(kCredit, Reg::Rcx);
  out.restore(Reg::Rcx);
}

}  // namespace skidless::engine
