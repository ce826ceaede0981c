#include "runtime/x86/memory_operands.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include <bit>

#include "runtime/x86/instruction.h"
#include "runtime/x86/vector_state.h"

namespace skidless::x86 {
namespace {

using Reach = MemoryOperand::Reach;

constexpr uint64_t kAddressLimit = uint64_t{1} << 47;
constexpr uint32_t kXlatTableSize = 256;

Reach reach_of(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& operand) {
  constexpr auto kRepeats = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  if (operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB) return Reach::Unknown;
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS: return instruction.raw.imm[0].size == 0 ? Reach::Unknown : Reach::Fixed;
    case ZYDIS_MNEMONIC_ENTER: return Reach::Unknown;
    default: return (instruction.attributes & kRepeats) != 0 ? Reach::Repeated : Reach::Fixed;
  }
}

uint32_t size_of(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& operand) {
  if (instruction.meta.category == ZYDIS_CATEGORY_XSAVE ||
      instruction.meta.category == ZYDIS_CATEGORY_XSAVEOPT)
    return VectorState::kMaxSize;
  return instruction.mnemonic == ZYDIS_MNEMONIC_XLAT ? kXlatTableSize : std::max(operand.size / 8, 1);
}

MemoryOperand describe(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& operand,
                       GuestAddr pc) {
  const auto& memory = operand.mem;
  MemoryOperand described{
      .displacement = static_cast<uint64_t>(memory.disp.value),
      .size = size_of(instruction, operand),
      .base = general_of(memory.base),
      .index = instruction.mnemonic == ZYDIS_MNEMONIC_XLAT ? Reg::None : general_of(memory.index),
      .scale_shift = static_cast<uint8_t>(memory.scale == 0 ? 0 : std::countr_zero(memory.scale)),
      .reach = reach_of(instruction, operand),
      .reads = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
      .writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
      .is_hint = is_only_a_hint(instruction)};
  if (memory.base == ZYDIS_REGISTER_RIP || memory.base == ZYDIS_REGISTER_EIP)
    described.displacement += pc.raw + instruction.length;
  if (memory.segment == ZYDIS_REGISTER_FS) described.segment = MemoryOperand::Segment::Fs;
  if (memory.segment == ZYDIS_REGISTER_GS) described.segment = MemoryOperand::Segment::Gs;

  const bool is_implied = operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
  const bool is_stack = is_implied && (described.base == Reg::Rsp || described.base == Reg::Rbp);
  described.short_address = instruction.address_width == 32 && !is_stack;
  if (described.base != Reg::Rsp || !described.writes) return described;
  // A push moves %rsp before it stores, and so does a pop to memory.
  if (is_implied) described.displacement = -uint64_t{described.size};
  if (!is_implied && instruction.mnemonic == ZYDIS_MNEMONIC_POP) described.displacement += described.size;
  return described;
}

}  // namespace

GuestRange MemoryOperand::range(const Registers& before, uint64_t rcx_after) const {
  if (reach == Reach::Unknown) return {{}, {kAddressLimit}};
  const uint64_t mask = short_address ? UINT32_MAX : UINT64_MAX;
  uint64_t address = displacement;
  if (base != Reg::None) address += before[base];
  if (index != Reg::None) address += before[index] << scale_shift;
  address &= mask;
  if (segment != MemoryOperand::Segment::None)
    address += segment == MemoryOperand::Segment::Fs ? before.fs_base : before.gs_base;
  if (address >= kAddressLimit) return {};
  if (reach == Reach::Fixed) return GuestRange::sized({address}, size);

  const uint64_t total = std::min((before[Reg::Rcx] - rcx_after) & mask, kAddressLimit) * size;
  if ((before.flags & flag::kDirection) == 0) return GuestRange::sized({address}, total);
  const GuestAddr end{address + size};
  return {end - std::min(total, end.raw), end};
}

std::vector<MemoryOperand> memory_operands(std::span<const uint8_t> bytes, GuestAddr pc) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &instruction, operands)))
    return {};
  return memory_operands(instruction, operands, pc);
}

std::vector<MemoryOperand> memory_operands(const ZydisDecodedInstruction& instruction,
                                           const ZydisDecodedOperand* operands, GuestAddr pc) {
  const ZydisInstructionCategory category = instruction.meta.category;
  if (category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_PREFETCH) return {};
  if (instruction.mnemonic == ZYDIS_MNEMONIC_CLZERO) return {{.reach = Reach::Unknown, .writes = true}};

  std::vector<MemoryOperand> found;
  for (const ZydisDecodedOperand& operand : std::span(operands, instruction.operand_count)) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
    if (operand.mem.type == ZYDIS_MEMOP_TYPE_MEM || operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB)
      found.push_back(describe(instruction, operand, pc));
  }
  return found;
}

}  // namespace skidless::x86
