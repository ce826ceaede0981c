// The opcodes are the same in SSE, AVX and AVX-512, for every precision and width.
#include "runtime/x86/floating_point.h"

#include <Zydis/Decoder.h>

#include <algorithm>
#include <bit>

namespace skidless::x86 {
namespace {

using counts::Event;

struct Arithmetic {
  std::optional<Event> kind;
  bool is_scalar = false;
};

// Whether F2 or F3 is part of the opcode.
bool has_scalar_prefix(const ZydisDecodedInstruction& instruction) {
  if (instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) return instruction.raw.vex.pp >= 2;
  if (instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) return instruction.raw.evex.pp >= 2;
  return std::ranges::any_of(
      std::span(instruction.raw.prefixes, instruction.raw.prefix_count),
      [](const auto& prefix) { return prefix.type == ZYDIS_PREFIX_TYPE_MANDATORY && prefix.value != 0x66; });
}

std::optional<Arithmetic> arithmetic_of(const ZydisDecodedInstruction& instruction) {
  const uint8_t opcode = instruction.opcode;
  const bool is_odd = (opcode & 1) != 0;
  if (instruction.meta.category == ZYDIS_CATEGORY_VFMA)
    return Arithmetic{Event::FpFusedOps, is_odd && (opcode & 8) != 0};
  switch (instruction.opcode_map << 8 | opcode) {
    case 0x158:                                                                      // add
    case 0x15c: return Arithmetic{Event::FpAddOps, has_scalar_prefix(instruction)};  // sub
    case 0x17c:                                                                      // hadd
    case 0x17d:                                                                      // hsub
    case 0x1d0: return Arithmetic{Event::FpAddOps};                                  // addsub
    case 0x159: return Arithmetic{Event::FpMultiplyOps, has_scalar_prefix(instruction)};
    case 0x151:  // sqrt
    case 0x15e: return Arithmetic{Event::FpDivideOps, has_scalar_prefix(instruction)};
    case 0x152:                                                                   // rsqrt
    case 0x153:                                                                   // rcp
    case 0x15d:                                                                   // min
    case 0x15f: return Arithmetic{std::nullopt, has_scalar_prefix(instruction)};  // max
    case 0x24c ... 0x24f: return Arithmetic{std::nullopt, is_odd};                // rcp14 and rsqrt14
    case 0x340:
    case 0x341: return Arithmetic{Event::FpFusedOps};  // dot products
    default: return std::nullopt;
  }
}
static_assert(ZYDIS_OPCODE_MAP_0F == 1 && ZYDIS_OPCODE_MAP_0F38 == 2 && ZYDIS_OPCODE_MAP_0F3A == 3);

}  // namespace

std::optional<FloatingPointCounts> floating_point_counts(std::span<const uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &instruction, operands)))
    return std::nullopt;
  const auto arithmetic = arithmetic_of(instruction);
  if (!arithmetic) return std::nullopt;
  const bool is_single = operands[0].element_type == ZYDIS_ELEMENT_TYPE_FLOAT32;
  if (!is_single && operands[0].element_type != ZYDIS_ELEMENT_TYPE_FLOAT64) return std::nullopt;

  // The events of the widths are in order, each for doubles and then for singles.
  const int width = arithmetic->is_scalar ? 0 : std::countr_zero(operands[0].size / 64U);
  const int lanes = arithmetic->is_scalar ? 1 : operands[0].size / (is_single ? 32 : 64);
  const int each = arithmetic->kind == Event::FpFusedOps ? 2 : 1;
  return FloatingPointCounts{
      static_cast<Event>(static_cast<int>(Event::FpScalarDouble) + 2 * width + (is_single ? 1 : 0)),
      static_cast<uint8_t>(each), arithmetic->kind, static_cast<uint8_t>(each * lanes)};
}

}  // namespace skidless::x86
