// The instructions that show a program the kernel's descriptor tables, which differ from core to core.
#include <cstring>

#include "runtime/engine/data_address.h"
#include "runtime/engine/emulation.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::engine {
namespace {

constexpr uint64_t kGdtBase = 0xffff'ffff'fffe'0000;
constexpr uint64_t kIdtBase = 0xffff'ffff'ffff'0000;
constexpr uint64_t kMachineStatus = 0x8005'0033;
constexpr uint64_t kTaskSelector = 0x40;
constexpr uint16_t kCoreSelector = 0x7b;

void set_register(Registers& registers, const ZydisDecodedOperand& operand, uint64_t value) {
  uint64_t& target = registers[general_of(operand.reg.value)];
  target = operand.size == 16 ? (target & ~uint64_t{UINT16_MAX}) | (value & UINT16_MAX) : value;
}

}  // namespace

Performed store_system_register(Cpu& cpu) {
  const auto decoded = decode_at(cpu.registers.pc);
  if (!decoded) return kGeneralProtectionFault;
  const ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
  uint64_t word = mnemonic == ZYDIS_MNEMONIC_STR ? kTaskSelector : 0;
  if (mnemonic == ZYDIS_MNEMONIC_SMSW) word = kMachineStatus;
  if (decoded->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER) {
    set_register(cpu.registers, decoded->operands[0], word);
    return {};
  }
  // A table's limit is zero, and its base follows.
  const uint64_t base = mnemonic == ZYDIS_MNEMONIC_SGDT ? kGdtBase : kIdtBase;
  std::array<std::byte, sizeof(uint16_t) + sizeof base> bytes{};
  std::memcpy(bytes.data(), &word, sizeof(uint16_t));
  std::memcpy(&bytes[sizeof(uint16_t)], &base, sizeof base);
  const bool is_table = mnemonic == ZYDIS_MNEMONIC_SGDT || mnemonic == ZYDIS_MNEMONIC_SIDT;
  if (write_guest(data_addresses(cpu.registers).stored, bytes.data(),
                  is_table ? bytes.size() : sizeof(uint16_t)))
    return {};
  return cpu.access_fault();
}

Performed load_segment_limit(Cpu& cpu, uint32_t core_and_node) {
  Registers& registers = cpu.registers;
  const auto decoded = decode_at(registers.pc);
  if (!decoded) return kGeneralProtectionFault;
  const ZydisDecodedOperand& source = decoded->operands[1];
  const std::optional<uint16_t> selector =
      source.type == ZYDIS_OPERAND_TYPE_REGISTER
          ? static_cast<uint16_t>(registers[general_of(source.reg.value)])
          : read_guest<uint16_t>(data_addresses(registers).loaded);
  if (!selector) return cpu.access_fault();
  uint32_t limit = 0;
  bool is_valid = false;
  asm volatile("lsl %2, %0" : "+r"(limit), "=@ccz"(is_valid) : "r"(uint32_t{*selector}));
  if (is_valid)
    set_register(registers, decoded->operands[0], (*selector | 3) == kCoreSelector ? core_and_node : limit);
  registers.flags = (registers.flags & ~flag::kZero) | (is_valid ? flag::kZero : 0);
  return {};
}

}  // namespace skidless::engine
