#include "runtime/engine/data_address.h"

#include "runtime/engine/guest_memory.h"
#include "runtime/x86/instruction.h"

namespace skidless::engine {
namespace {

uint64_t value_of(ZydisRegister reg, const Registers& registers, GuestAddr next) {
  if (reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP) return next.raw;
  const Reg general = general_of(reg);
  return general != Reg::None ? registers[general] : 0;
}

GuestAddr address_of(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& operand,
                     const Registers& registers) {
  const GuestAddr next = registers.pc + instruction.length;
  const auto& memory = operand.mem;
  uint64_t address = value_of(memory.base, registers, next) +
                     value_of(memory.index, registers, next) * memory.scale +
                     static_cast<uint64_t>(memory.disp.value);
  if (instruction.mnemonic == ZYDIS_MNEMONIC_XLAT) address += registers[Reg::Rax] & 0xff;
  const bool on_stack =
      operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && memory.base == ZYDIS_REGISTER_RSP;
  if (on_stack && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) address -= operand.size / 8;
  if (instruction.address_width == 32 && !on_stack) address &= UINT32_MAX;
  if (memory.segment == ZYDIS_REGISTER_FS) address += registers.fs_base;
  if (memory.segment == ZYDIS_REGISTER_GS) address += registers.gs_base;
  return {address};
}

}  // namespace

std::optional<DecodedInFull> decode_at(GuestAddr pc) {
  std::array<uint8_t, kLongestInstruction> bytes{};
  const size_t size = read_code_prefix(pc, bytes.data(), bytes.size());
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  std::optional<DecodedInFull> decoded(std::in_place);
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), size, &decoded->instruction,
                                           decoded->operands.data())))
    decoded.reset();
  return decoded;
}

DataAddresses data_addresses(const Registers& registers) {
  DataAddresses found;
  const auto decoded = decode_at(registers.pc);
  if (!decoded) return found;
  const auto& [instruction, operands] = *decoded;
  if (instruction.meta.category == ZYDIS_CATEGORY_WIDENOP) return found;
  for (const ZydisDecodedOperand& operand : std::span(operands).first(instruction.operand_count)) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM) continue;
    const GuestAddr address = address_of(instruction, operand, registers);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0 && found.loaded.raw == 0)
      found.loaded = address;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 && found.stored.raw == 0)
      found.stored = address;
  }
  return found;
}

}  // namespace skidless::engine
