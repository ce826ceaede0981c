#include "runtime/engine/translator/operand_rewriter.h"

#include "runtime/engine/cache/layout.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {
namespace {

constexpr uint8_t kModrmRegField = 0x38;

bool is_near(GuestAddr address) { return layout::kNear.contains(address); }
bool is_low(GuestAddr address) { return address.raw <= INT32_MAX; }

// Registers that an instruction does not use, for the code around it.
class SpareRegisters {
 public:
  SpareRegisters(const Decoder& decoder, const Instruction& instruction)
      : taken_(decoder.registers_of(instruction).all), bank_(instruction.extended_base ? 8 : 0) {
    taken_.add(kCounterReg);
  }

  // One that ModRM can name as a base with no change to the prefixes. No instruction uses all.
  Reg take_base() {
    for (const uint8_t low : {6, 7, 5, 3, 2, 1, 0}) {
      if (const Reg reg = Reg(bank_ + low); !taken_.has(reg)) return take(reg);
    }
    return Reg::None;
  }
  Reg take_any() {
    auto number = static_cast<uint8_t>(Reg::R15);
    while (taken_.has(Reg{number})) number--;
    return take(Reg{number});
  }

 private:
  Reg take(Reg reg) {
    taken_.add(reg);
    return reg;
  }

  counts::EnumSet<Reg> taken_;
  uint8_t bank_;
};

struct Pieces {
  std::span<const uint8_t> before_modrm;
  uint8_t reg_field;
  std::span<const uint8_t> immediate;
};

Pieces pieces_of(const Instruction& instruction) {
  const auto bytes = instruction.encoding();
  const size_t modrm = instruction.modrm_offset;
  return {bytes.first(modrm), static_cast<uint8_t>(bytes[modrm] & kModrmRegField), bytes.subspan(modrm + 5)};
}

bool can_be_absolute(const Instruction& instruction) {
  // The SIB byte adds one to the length, and a stray REX.X would turn its "no index" into %r12.
  return is_low(instruction.target) && instruction.length < kLongestInstruction &&
         !instruction.extended_index;
}

bool needs_base_register(const Instruction& instruction) {
  return instruction.rip_relative && !is_near(instruction.target) && !can_be_absolute(instruction);
}

// A RIP-relative operand becomes, by where it points:
//     near the cache    target(%rip)
//     below 2 GiB       target
//     elsewhere         0(%base)
void write_instruction(Emitter& out, const Instruction& instruction, Reg base) {
  Assembler& code = out.hot();
  const uint16_t start = code.size();
  if (!instruction.rip_relative) {
    code.bytes(instruction.encoding());
  } else {
    const Pieces pieces = pieces_of(instruction);
    code.bytes(pieces.before_modrm);
    if (base != Reg::None) {
      code.value(static_cast<uint8_t>(0x80 | pieces.reg_field | (static_cast<uint8_t>(base) & 7)));
      code.value(0);
    } else if (is_near(instruction.target)) {
      code.value(static_cast<uint8_t>(pieces.reg_field | 5));
      out.displacement_to(instruction.target.raw - pieces.immediate.size());
    } else {
      code.bytes({static_cast<uint8_t>(pieces.reg_field | 4), 0x25});
      code.value(static_cast<uint32_t>(instruction.target.raw));
    }
    code.bytes(pieces.immediate);
  }
  out.mark(start);
}

// For as long as the instruction takes, the real GS base is the guest's. That serves every form:
// string instructions, xlat, segment loads, rdgsbase and wrgsbase.
//     mov      %gs:self, %ours
//     mov      %gs:guest_gs, %theirs
//     wrgsbase %theirs
//     <instruction>
//     rdgsbase %theirs
//     wrgsbase %ours
//     mov      %theirs, %gs:guest_gs
void write_with_guest_gs(Emitter& out, const Instruction& instruction, Reg base, SpareRegisters& spare) {
  const Reg ours = spare.take_any();
  const Reg theirs = spare.take_any();
  Assembler& code = out.hot();
  out.spill(ours);
  out.spill(theirs);
  code.mov(ours, word::kSelf);
  code.mov(theirs, word::kGuestGs);
  code.wrgsbase(theirs);
  write_instruction(out, instruction, base);
  code.rdgsbase(theirs);
  code.wrgsbase(ours);
  code.mov(word::kGuestGs, theirs);
  out.restore(theirs);
  out.restore(ours);
}

Reg destination_of_lea(const Instruction& lea) {
  const uint8_t rex = lea.bytes[lea.modrm_offset - 2];
  return Reg((lea.bytes[lea.modrm_offset] & kModrmRegField) >> 3 | (rex & 4) << 1);
}

}  // namespace

void load_address(Emitter& out, Reg to, GuestAddr address) {
  if (is_near(address)) {
    out.hot().begin_lea_rip(to);
    out.displacement_to(address.raw);
  } else {
    out.hot().mov(to, address.raw);
  }
}

bool borrows_registers(const Instruction& instruction) {
  return needs_base_register(instruction) || instruction.uses_gs;
}

void copy_instruction(Emitter& out, const Decoder& decoder, const Instruction& instruction) {
  if (instruction.rip_relative && instruction.is_lea64) {
    const uint16_t start = out.hot().size();
    load_address(out, destination_of_lea(instruction), instruction.target);
    out.mark(start);
    return;
  }
  const bool far = needs_base_register(instruction);
  if (!far && !instruction.uses_gs) return write_instruction(out, instruction, Reg::None);

  SpareRegisters spare(decoder, instruction);
  const Reg base = far ? spare.take_base() : Reg::None;
  if (far) {
    out.spill(base);
    out.hot().mov(base, instruction.target.raw);
  }
  if (instruction.uses_gs) {
    write_with_guest_gs(out, instruction, base, spare);
  } else {
    write_instruction(out, instruction, base);
  }
  if (far) out.restore(base);
}

// `jmp *operand` and `call *operand` become `mov operand, %rax`.
void load_branch_target(Emitter& out, const Decoder& decoder, const Instruction& branch, Reg to) {
  constexpr uint8_t kFsPrefix = 0x64;
  constexpr uint8_t kGsPrefix = 0x65;
  std::array<uint8_t, kLongestInstruction> bytes{};
  uint8_t length = 0;
  uint8_t segment = 0;
  for (const uint8_t prefix : branch.encoding().first(branch.modrm_offset)) {
    if (prefix == kFsPrefix || prefix == kGsPrefix) segment = prefix;
  }
  if (segment != 0) bytes[length++] = segment;
  if (branch.short_address) bytes[length++] = kAddressSize;
  bytes[length++] =
      static_cast<uint8_t>(0x48 | (branch.extended_index ? 2 : 0) | (branch.extended_base ? 1 : 0));
  bytes[length++] = 0x8b;

  Instruction load = branch;
  load.modrm_offset = length;
  for (const uint8_t byte : branch.encoding().subspan(branch.modrm_offset)) bytes[length++] = byte;
  uint8_t& modrm = bytes[load.modrm_offset];
  modrm = static_cast<uint8_t>((modrm & ~kModrmRegField) | static_cast<uint8_t>(to) << 3);
  load.bytes = bytes.data();
  load.length = length;

  if (!out.is_spilled(to)) out.spill(to);
  if (branch.uses_counter_reg) out.hold(Holder::Guest);
  const int to_itself = 0xc0 | static_cast<int>(to) << 3 | static_cast<int>(to);
  if (modrm != to_itself || branch.extended_base) copy_instruction(out, decoder, load);
  out.hold(Holder::Counter);
}

}  // namespace skidless::engine
