#include "runtime/x86/instruction.h"

#include <Zydis/Register.h>

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/x86/cycle_model.h"
#include "runtime/x86/portability.h"
#include "runtime/x86/work_model.h"

namespace skidless::x86 {
namespace {

using counts::Tally;
using Decoded = ZydisDecodedInstruction;
using Operands = std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT>;

constexpr uint8_t kGsPrefix = 0x65;
constexpr uint8_t kLegacySyscallVector = 0x80;

struct OperandUse {
  counts::EnumSet<Reg> used;
  counts::EnumSet<Reg> written;
  bool loads = false;
  bool stores = false;
  bool holds_floats = false;
};

// The fourth bit of each register field, whichever prefix carries it.
struct Extensions {
  bool reg = false;
  bool index = false;
  bool base = false;
  unsigned third_operand = 0;
};

Extensions extensions_of(const Decoded& decoded) {
  const auto inverted = [](const auto& prefix) {
    return Extensions{prefix.R == 0, prefix.X == 0, prefix.B == 0, ~unsigned{prefix.vvvv} & 15};
  };
  switch (decoded.encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX: return inverted(decoded.raw.vex);
    case ZYDIS_INSTRUCTION_ENCODING_EVEX: return inverted(decoded.raw.evex);
    case ZYDIS_INSTRUCTION_ENCODING_XOP: return inverted(decoded.raw.xop);
    default: return {decoded.raw.rex.R != 0, decoded.raw.rex.X != 0, decoded.raw.rex.B != 0};
  }
}

// Decoding operands doubles the cost, so the raw fields rule most instructions out first.
bool may_name_counter_reg(const Decoded& decoded, const Extensions& extended) {
  constexpr auto kNumber = static_cast<unsigned>(kCounterReg);
  constexpr unsigned kLow = kNumber & 7;
  const auto& raw = decoded.raw;
  const bool has_modrm = (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0;
  const bool base = has_modrm ? raw.modrm.rm == kLow || raw.sib.base == kLow : (decoded.opcode & 7) == kLow;
  return (extended.reg && raw.modrm.reg == kLow) || (extended.index && raw.sib.index == kLow) ||
         (extended.base && base) || extended.third_operand == kNumber;
}

// Leaves out the reserved hints, to which a later CPU may give a meaning.
bool is_nop(const Decoded& decoded) {
  constexpr uint8_t kShortNop = 0x90;
  constexpr uint8_t kLongNop = 0x1f;
  return decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
         (decoded.mnemonic == ZYDIS_MNEMONIC_NOP &&
          (decoded.opcode == kShortNop || decoded.opcode == kLongNop));
}

bool is_common(const Decoded& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_UNCOND_BR: return true;
    default:
      return is_nop(decoded) || decoded.mnemonic == ZYDIS_MNEMONIC_LEA ||
             decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE;
  }
}

void add_general(counts::EnumSet<Reg>& set, ZydisRegister reg) {
  if (const Reg general = general_of(reg); general != Reg::None) set.add(general);
}

Reg replaced_by(const Decoded& decoded, const ZydisDecodedOperand& to, const ZydisDecodedOperand& from) {
  if (decoded.operand_count < 2 || to.type != ZYDIS_OPERAND_TYPE_REGISTER || to.size < 32) return Reg::None;
  const Reg reg = general_of(to.reg.value);
  const bool from_register = from.type == ZYDIS_OPERAND_TYPE_REGISTER;
  const bool from_itself = from_register
                               ? general_of(from.reg.value) == reg
                               : from.type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                     (general_of(from.mem.base) == reg || general_of(from.mem.index) == reg);
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_LEA: return from_itself ? Reg::None : reg;
    case ZYDIS_MNEMONIC_XOR: return from_register && from_itself ? reg : Reg::None;
    default: return Reg::None;
  }
}

Operands operands_of(const ZydisDecoder& zydis, const ZydisDecoderContext& context, const Decoded& decoded) {
  Operands operands;
  ZydisDecoderDecodeOperands(&zydis, &context, &decoded, operands.data(), decoded.operand_count);
  return operands;
}

OperandUse use_of(const Decoded& decoded, const Operands& operands) {
  OperandUse use;
  for (const ZydisDecodedOperand& operand : std::span(operands).first(decoded.operand_count)) {
    const bool writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    use.holds_floats |= operand.element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 &&
                        operand.element_type <= ZYDIS_ELEMENT_TYPE_FLOAT64;
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      add_general(use.used, operand.reg.value);
      if (writes) add_general(use.written, operand.reg.value);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      add_general(use.used, operand.mem.base);
      add_general(use.used, operand.mem.index);
      if (operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN || is_only_a_hint(decoded)) continue;
      use.loads |= (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
      use.stores |= writes;
    }
  }
  use.stores |= decoded.mnemonic == ZYDIS_MNEMONIC_CLZERO;
  return use;
}

bool touches_gs(const Decoded& decoded) {
  constexpr uint8_t kMoveToSegment = 0x8e;
  constexpr uint8_t kPopGs = 0xa9;
  constexpr uint8_t kGsNumber = 5;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_LGS: return true;
    case ZYDIS_MNEMONIC_POP:
      if (decoded.opcode == kPopGs) return true;
      break;
    case ZYDIS_MNEMONIC_MOV:
      if (decoded.opcode == kMoveToSegment && decoded.raw.modrm.reg == kGsNumber) return true;
      break;
    default: break;
  }
  return std::ranges::any_of(std::span(decoded.raw.prefixes, decoded.raw.prefix_count),
                             [](const auto& prefix) { return prefix.value == kGsPrefix; });
}

bool redefines_flags(const Decoded& decoded) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    // The manuals leave the adjust flag undefined after these. Every x86-64 CPU clears it.
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
      return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) == 0 || decoded.raw.modrm.mod == 3;
    default: return false;
  }
}

// Leaves out what every function does: arithmetic on %rsp, and taking it back from the frame pointer.
bool loads_stack_pointer(const Decoded& decoded, const Extensions& extended) {
  constexpr uint8_t kStore = 0x89;
  constexpr uint8_t kLoad = 0x8b;
  if (decoded.operand_width < 32 || decoded.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT) return false;
  const auto& modrm = decoded.raw.modrm;
  const auto whole = [](unsigned low, bool high) { return Reg(low + (high ? 8 : 0)); };
  const Reg reg = whole(modrm.reg, extended.reg);
  const Reg rm = modrm.mod == 3 ? whole(modrm.rm, extended.base) : Reg::None;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
      if (decoded.raw.imm[0].size != 0)
        return (modrm.offset != 0 ? rm : whole(decoded.opcode & 7, extended.base)) == Reg::Rsp;
      return (decoded.opcode == kLoad && reg == Reg::Rsp && rm != Reg::Rbp) ||
             (decoded.opcode == kStore && rm == Reg::Rsp && reg != Reg::Rbp);
    case ZYDIS_MNEMONIC_LEA: {
      const Reg base = whole(modrm.rm == 4 ? decoded.raw.sib.base : modrm.rm, extended.base);
      return reg == Reg::Rsp && base != Reg::Rsp && (base != Reg::Rbp || modrm.mod == 0);
    }
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_POP:
      if ((decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0) return reg == Reg::Rsp || rm == Reg::Rsp;
      return whole(decoded.opcode & 7, extended.base) == Reg::Rsp;
    default: return false;
  }
}

bool stores_x87_pointer(const Decoded& decoded) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FNSAVE:
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64:
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64: return true;
    default: return false;
  }
}

// nopl 0x42'4b'53(%rax), or the same with kEndMarker in the place of 0x42.
bool is_marker(const Decoded& decoded) {
  constexpr auto kWith = [](uint8_t marker) { return marker << 16 | 0x4b'53; };
  const int64_t displacement = decoded.raw.disp.value;
  return decoded.length == 7 && decoded.opcode == 0x1f && decoded.raw.modrm.reg == 0 &&
         decoded.raw.modrm.rm == 0 &&
         (displacement == kWith(kBeginMarker) || displacement == kWith(kEndMarker));
}

// xchg %rbx, %rbx
bool may_be_client_request(const Decoded& decoded) {
  const auto& raw = decoded.raw;
  return decoded.length == 3 && raw.rex.W != 0 && (raw.rex.R | raw.rex.B) == 0 && raw.modrm.mod == 3 &&
         raw.modrm.reg == 3 && raw.modrm.rm == 3;
}

std::optional<TrapKind> trap_kind(const Decoded& decoded, const DecodeOptions& options) {
  const auto outside = [&](TrapKind kind) {
    return options.trap_outside_results ? std::optional(kind) : std::nullopt;
  };
  const auto portable = [&](TrapKind kind) {
    return options.portable_cpu ? std::optional(kind) : std::nullopt;
  };
  const auto system = [&](std::optional<TrapKind> kind) {
    return options.trap_system_state ? kind : std::nullopt;
  };
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL: return TrapKind::Syscall;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3: return TrapKind::Interrupt;
    case ZYDIS_MNEMONIC_INT: {
      // The other vectors are closed to user mode: they fault where they stand.
      const uint64_t vector = decoded.raw.imm[0].value.u;
      const bool open = vector == exception::kBreakpoint || vector == exception::kOverflow ||
                        vector == kLegacySyscallVector;
      return open ? std::optional(TrapKind::Interrupt) : std::nullopt;
    }
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET: return TrapKind::FarBranch;
    case ZYDIS_MNEMONIC_NOP:
      return options.trap_markers && is_marker(decoded) ? std::optional(TrapKind::Marker) : std::nullopt;
    case ZYDIS_MNEMONIC_XCHG:
      return options.trap_client_requests && may_be_client_request(decoded) ? std::optional(TrapKind::Marker)
                                                                            : std::nullopt;
    case ZYDIS_MNEMONIC_CPUID: return TrapKind::Cpuid;
    case ZYDIS_MNEMONIC_RDTSC: return outside(TrapKind::Rdtsc);
    case ZYDIS_MNEMONIC_RDTSCP: return outside(TrapKind::Rdtscp);
    case ZYDIS_MNEMONIC_RDRAND: return outside(TrapKind::Rdrand);
    case ZYDIS_MNEMONIC_RDSEED: return outside(TrapKind::Rdseed);
    case ZYDIS_MNEMONIC_RDPID: return outside(TrapKind::Rdpid);
    case ZYDIS_MNEMONIC_RDPMC: return options.trap_rdpmc ? TrapKind::Rdpmc : outside(TrapKind::Rdpmc);
    case ZYDIS_MNEMONIC_XGETBV: return options.portable_cpu ? TrapKind::Xgetbv : outside(TrapKind::Xgetbv);
    case ZYDIS_MNEMONIC_RDPKRU: return system(TrapKind::Rdpkru);
    case ZYDIS_MNEMONIC_WRPKRU: return system(TrapKind::Wrpkru);
    case ZYDIS_MNEMONIC_RDPRU: return system(outside(TrapKind::Rdpru));
    case ZYDIS_MNEMONIC_TPAUSE:
    case ZYDIS_MNEMONIC_UMWAIT: return system(outside(TrapKind::TimedWait));
    case ZYDIS_MNEMONIC_LSL: return system(outside(TrapKind::SegmentLimit));
    case ZYDIS_MNEMONIC_SGDT:
    case ZYDIS_MNEMONIC_SIDT:
    case ZYDIS_MNEMONIC_SLDT:
    case ZYDIS_MNEMONIC_STR:
    case ZYDIS_MNEMONIC_SMSW: return system(outside(TrapKind::SystemRegister));
    case ZYDIS_MNEMONIC_PAUSE: return options.trap_pause ? std::optional(TrapKind::Pause) : std::nullopt;
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64: return portable(TrapKind::Fxsave);
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64: return portable(TrapKind::Xsave);
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64: return portable(TrapKind::Xrstor);
    default: break;
  }
  const ZydisBranchType branch = decoded.meta.branch_type;
  if (branch == ZYDIS_BRANCH_TYPE_FAR || (branch != ZYDIS_BRANCH_TYPE_NONE && decoded.operand_width == 16)) {
    return TrapKind::FarBranch;
  }
  return std::nullopt;
}

uint8_t trap_operand(const Decoded& decoded, const Extensions& extended) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP: return static_cast<uint8_t>(decoded.raw.disp.value >> 16);
    case ZYDIS_MNEMONIC_XCHG: return kClientRequestMarker;
    case ZYDIS_MNEMONIC_INT1: return exception::kDebug;
    case ZYDIS_MNEMONIC_INT3: return exception::kBreakpoint;
    case ZYDIS_MNEMONIC_INT: return static_cast<uint8_t>(decoded.raw.imm[0].value.u);
    default: return static_cast<uint8_t>(decoded.raw.modrm.rm + (extended.base ? 8 : 0));
  }
}

Flow flow_of(const Decoded& decoded) {
  if (decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE) return Flow::Plain;
  const bool direct = decoded.raw.imm[0].is_relative != 0;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_JMP: return direct ? Flow::Jump : Flow::IndirectJump;
    case ZYDIS_MNEMONIC_CALL: return direct ? Flow::Call : Flow::IndirectCall;
    case ZYDIS_MNEMONIC_RET: return Flow::Return;
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE: return Flow::CountedBranch;
    default: return direct ? Flow::Branch : Flow::Plain;
  }
}

Repeat repeat_of(const Decoded& decoded) {
  constexpr auto kRepeated = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  constexpr uint8_t kCmps = 0xa6;
  constexpr uint8_t kScas = 0xae;
  if ((decoded.attributes & kRepeated) == 0 || decoded.meta.category != ZYDIS_CATEGORY_STRINGOP) {
    return Repeat::No;
  }
  if (const int byte_form = decoded.opcode & ~1; byte_form != kCmps && byte_form != kScas)
    return Repeat::Counted;
  return (decoded.attributes & ZYDIS_ATTRIB_HAS_REPNE) != 0 ? Repeat::WhileUnequal : Repeat::WhileEqual;
}

counts::Charge charge_of(const Decoded& decoded, Flow flow, const OperandUse& use, counts::TallySet wanted) {
  counts::Charge charge{.instructions = 1};
  if (wanted.empty()) return charge;
  const auto count = [&](Tally tally, bool happens) { charge[tally] = happens && wanted.has(tally) ? 1 : 0; };
  count(Tally::Branch, flow != Flow::Plain && flow != Flow::Trap);
  count(Tally::Conditional, flow == Flow::Branch || flow == Flow::CountedBranch);
  count(Tally::Call, flow == Flow::Call || flow == Flow::IndirectCall);
  count(Tally::Return, flow == Flow::Return);
  count(Tally::Indirect, flow == Flow::IndirectJump || flow == Flow::IndirectCall);
  count(Tally::Load, use.loads);
  count(Tally::Store, use.stores);
  if (wanted.has(Tally::Cycle)) {
    charge[Tally::Cycle] = static_cast<int16_t>(modelled_cycles(decoded, use.loads, use.stores));
  }
  if (wanted.has(Tally::Work))
    charge[Tally::Work] = static_cast<int16_t>(work_of(decoded, use.holds_floats, use.loads, use.stores));
  return charge;
}

}  // namespace

Reg general_of(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? Reg(whole - ZYDIS_REGISTER_RAX)
                                                                    : Reg::None;
}

counts::BranchKind Instruction::branch_kind() const {
  using counts::BranchKind;
  switch (flow) {
    case Flow::Jump: return BranchKind::Jump;
    case Flow::IndirectJump: return BranchKind::IndirectJump;
    case Flow::Call: return BranchKind::Call;
    case Flow::IndirectCall: return BranchKind::IndirectCall;
    case Flow::Return: return BranchKind::Return;
    default: return BranchKind::Conditional;
  }
}

bool is_only_a_hint(const Decoded& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_MPX: return true;
    default: return decoded.mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
  }
}

bool is_of_transaction(const Decoded& decoded) {
  return decoded.meta.isa_ext == ZYDIS_ISA_EXT_RTM && decoded.mnemonic != ZYDIS_MNEMONIC_XTEST;
}

bool is_of_xeon_phi(const Decoded& decoded) {
  return decoded.meta.isa_ext == ZYDIS_ISA_EXT_KNC || decoded.meta.isa_ext == ZYDIS_ISA_EXT_KNCV ||
         decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX;
}

Decoder::Decoder(const DecodeOptions& options) : options_(options) {
  ZydisDecoderInit(&zydis_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&zydis_, ZYDIS_DECODER_MODE_AMD_BRANCHES, options.amd ? ZYAN_TRUE : ZYAN_FALSE);
  // Without MPX, its encodings are hints, and all of them are valid.
  ZydisDecoderEnableMode(&zydis_, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
}

Result<Instruction, DecodeError> Decoder::decode(std::span<const uint8_t> bytes, GuestAddr pc,
                                                 bool find_accesses) const {
  ZydisDecoderContext context;
  Decoded decoded;
  const ZyanStatus status =
      ZydisDecoderDecodeInstruction(&zydis_, &context, bytes.data(), bytes.size(), &decoded);
  if (status == ZYDIS_STATUS_NO_MORE_DATA) return DecodeError::Truncated;
  if (status == ZYDIS_STATUS_INSTRUCTION_TOO_LONG) return DecodeError::TooLong;
  if (!ZYAN_SUCCESS(status) || is_of_transaction(decoded) || is_of_xeon_phi(decoded))
    return DecodeError::Invalid;
  // A recording of rules 1 ran what the host had, but for AVX-512 and xsavec, whose faults are in its trace.
  const Portability portability =
      options_.portable_cpu && options_.trap_system_state ? portability_of(decoded) : Portability::Portable;
  if (portability == Portability::Absent) return DecodeError::Invalid;

  const Extensions extended = extensions_of(decoded);
  const counts::TallySet tallies = options_.tallies;
  const bool counts_memory = tallies.has(Tally::Load) || tallies.has(Tally::Store) ||
                             tallies.has(Tally::Cycle) || tallies.has(Tally::Work);
  OperandUse use;
  if (find_accesses || counts_memory || may_name_counter_reg(decoded, extended)) {
    use = use_of(decoded, operands_of(zydis_, context, decoded));
  }

  Instruction instruction{
      .pc = pc, .bytes = bytes.data(), .length = decoded.length, .opcode = decoded.opcode};
  if (const auto trap = trap_kind(decoded, options_)) {
    instruction.flow = Flow::Trap;
    instruction.trap = {*trap, decoded.length, trap_operand(decoded, extended),
                        static_cast<uint8_t>(decoded.operand_width / 8)};
    instruction.charge =
        charge_of(decoded, Flow::Trap, *trap >= TrapKind::SegmentLimit ? use : OperandUse{}, tallies);
    return instruction;
  }
  instruction.flow = flow_of(decoded);
  instruction.repeat = repeat_of(decoded);
  instruction.charge = charge_of(decoded, instruction.flow, use, tallies);
  instruction.modrm_offset = decoded.raw.modrm.offset;
  instruction.extended_index = extended.index;
  instruction.extended_base = extended.base;
  instruction.short_address = decoded.address_width == 32;
  instruction.is_lea64 = decoded.mnemonic == ZYDIS_MNEMONIC_LEA && decoded.operand_width == 64;
  instruction.redefines_flags = redefines_flags(decoded);
  instruction.redefines_all_but_carry =
      (decoded.mnemonic == ZYDIS_MNEMONIC_INC || decoded.mnemonic == ZYDIS_MNEMONIC_DEC) &&
      decoded.raw.modrm.mod == 3;
  instruction.uses_counter_reg = use.used.has(kCounterReg);
  instruction.writes_counter_reg = use.written.has(kCounterReg);
  instruction.uses_gs = touches_gs(decoded);
  instruction.is_popf = decoded.mnemonic == ZYDIS_MNEMONIC_POPFQ || decoded.mnemonic == ZYDIS_MNEMONIC_POPF;
  instruction.is_pushf =
      decoded.mnemonic == ZYDIS_MNEMONIC_PUSHFQ || decoded.mnemonic == ZYDIS_MNEMONIC_PUSHF;
  instruction.is_nop = is_nop(decoded);
  instruction.is_atomic =
      (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 || decoded.mnemonic == ZYDIS_MNEMONIC_XCHG;
  instruction.loads_stack_pointer = loads_stack_pointer(decoded, extended);
  instruction.stores_x87_pointer = stores_x87_pointer(decoded);
  instruction.loads = use.loads;
  instruction.stores = use.stores;
  instruction.is_from_host = portability == Portability::FromHost;

  if (decoded.raw.imm[0].is_relative != 0) {
    instruction.target = instruction.next() + decoded.raw.imm[0].value.u;
  } else if (instruction.flow == Flow::Return) {
    instruction.popped = static_cast<uint16_t>(decoded.raw.imm[0].value.u);
  } else if (decoded.raw.disp.size == 32 && decoded.raw.modrm.mod == 0 && decoded.raw.modrm.rm == 5) {
    instruction.rip_relative = true;
    instruction.target = instruction.next() + static_cast<uint64_t>(decoded.raw.disp.value);
    if (instruction.short_address) instruction.target.raw = static_cast<uint32_t>(instruction.target.raw);
  }
  return instruction;
}

Decoder::RegisterUse Decoder::registers_of(const Instruction& instruction) const {
  ZydisDecoderContext context;
  Decoded decoded;
  ZydisDecoderDecodeInstruction(&zydis_, &context, instruction.bytes, instruction.length, &decoded);
  const Operands operands = operands_of(zydis_, context, decoded);
  return {use_of(decoded, operands).used, replaced_by(decoded, operands[0], operands[1]), is_common(decoded)};
}

}  // namespace skidless::x86
