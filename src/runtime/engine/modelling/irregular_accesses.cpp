#include "runtime/engine/modelling/irregular_accesses.h"

#include <Zydis/Register.h>

#include <algorithm>

#include "runtime/engine/data_address.h"
#include "runtime/models/penalties.h"
#include "runtime/x86/memory_operands.h"

namespace skidless::engine {
namespace {

using counts::kLineSize;
using models::Source;

// The XSAVE image of x87, SSE and AVX. How much more there is depends on the host.
constexpr uint32_t kLongestOperand = 832;

Source source_of(const MemoryOperand& operand) { return operand.reads ? Source::Load : Source::Store; }

GuestAddr start_of(MemoryOperand operand, const Registers& registers) {
  operand.reach = MemoryOperand::Reach::Fixed;
  return operand.range(registers).start;
}

void access_operand(GuestAddr pc, Source source, GuestRange bytes, models::Simulator& simulator) {
  if (bytes.size() <= kLineSize) return simulator.access(pc, source, bytes);
  for (uint64_t line = align_down(bytes.start.raw, kLineSize); line < bytes.end.raw; line += kLineSize)
    simulator.access(pc, source, GuestRange::sized({line}, 1));
}

// One operand of a rep. It accesses each line once, with the first element that reaches it.
struct StringWalk {
  Source source;
  uint64_t line;      // the next
  uint64_t distance;  // to that, in bytes from the first one that the rep touches
};

void simulate_rep(std::span<const MemoryOperand> operands, const Registers& before, const Registers& after,
                  models::Simulator& simulator) {
  const uint64_t size = operands[0].size;
  const uint64_t mask = operands[0].short_address ? UINT32_MAX : UINT64_MAX;
  const uint64_t elements = (before[Reg::Rcx] - after[Reg::Rcx]) & mask;
  const bool goes_down = (before.flags & flag::kDirection) != 0;
  const uint64_t step = goes_down ? -kLineSize : kLineSize;
  if (elements == 0) return;

  std::array<StringWalk, 2> both{};
  const std::span walks = std::span(both).first(operands.size());
  for (size_t i = 0; i < walks.size(); i++) {
    const uint64_t first = start_of(operands[i], before).raw + (goes_down ? size - 1 : 0);
    simulator.access(before.pc, source_of(operands[i]), GuestRange::sized({first}, 1));
    walks[i] = {source_of(operands[i]), first + step,
                goes_down ? first % kLineSize + 1 : kLineSize - first % kLineSize};
  }
  while (true) {
    StringWalk& next = *std::ranges::min_element(walks, {}, &StringWalk::distance);
    if (next.distance >= elements * size) break;
    simulator.access(before.pc, next.source, GuestRange::sized({next.line}, 1));
    next.line += step;
    next.distance += kLineSize;
  }
  simulator.stall(
      before.pc, operands.back().writes ? elements * size / models::penalty::kStringBytesPerCycle : elements);
}

// Every lane counts, whatever the mask.
void simulate_lanes(const DecodedInFull& decoded, MemoryOperand operand, const Registers& before,
                    const VectorState& vectors, models::Simulator& simulator) {
  const auto& memory =
      std::ranges::find(decoded.operands, ZYDIS_OPERAND_TYPE_MEMORY, &ZydisDecodedOperand::type)->mem;
  const auto indices = vectors.vector(ZydisRegisterGetId(memory.index));
  const size_t index_size = (decoded.instruction.opcode & 1) != 0 ? 8 : 4;
  const size_t lanes = decoded.instruction.avx.vector_length / 8 / std::max<size_t>(index_size, operand.size);
  const uint64_t displacement = operand.displacement;
  for (size_t lane = 0; lane < lanes; lane++) {
    const int64_t index = index_size == 8 ? get<int64_t>(indices, 8 * lane) : get<int32_t>(indices, 4 * lane);
    operand.displacement = displacement + (static_cast<uint64_t>(index) << operand.scale_shift);
    simulator.access(before.pc, source_of(operand),
                     GuestRange::sized(start_of(operand, before), operand.size));
  }
}

// Narrows an operand down to the bytes that are touched.
void locate(const DecodedInFull& decoded, const Registers& before, MemoryOperand& operand) {
  const ZydisDecodedOperand& second = decoded.operands[1];
  operand.size = std::min(operand.size, kLongestOperand);
  if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_XLAT) {
    operand.displacement = before[Reg::Rax] & 0xff;
    operand.size = 1;
  } else if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CLZERO) {
    operand.displacement = align_down(before[Reg::Rax], kLineSize);
    operand.size = kLineSize;
  } else if (decoded.instruction.meta.category == ZYDIS_CATEGORY_BITBYTE &&
             second.type == ZYDIS_OPERAND_TYPE_REGISTER && operand.reach == MemoryOperand::Reach::Unknown) {
    const int unused = 64 - second.size;
    const int64_t bit = static_cast<int64_t>(before[general_of(second.reg.value)] << unused) >> unused;
    operand.displacement += align_down(static_cast<uint64_t>(bit >> 3), operand.size);
  }
}

}  // namespace

void simulate_irregular_accesses(const Registers& before, const Registers& after, const VectorState& vectors,
                                 models::Simulator& simulator) {
  const auto decoded = decode_at(before.pc);
  if (!decoded) return;
  std::vector<MemoryOperand> operands =
      memory_operands(decoded->instruction, decoded->operands.data(), before.pc);
  if (operands.empty() || operands[0].is_hint) return;
  if (operands.size() == 2 && !operands[0].reads) std::swap(operands[0], operands[1]);
  if (operands[0].reach == MemoryOperand::Reach::Repeated)
    return simulate_rep(operands, before, after, simulator);
  const ZydisInstructionCategory category = decoded->instruction.meta.category;
  if (category == ZYDIS_CATEGORY_GATHER || category == ZYDIS_CATEGORY_AVX2GATHER ||
      category == ZYDIS_CATEGORY_SCATTER)
    return simulate_lanes(*decoded, operands[0], before, vectors, simulator);
  for (MemoryOperand& operand : operands) {
    locate(*decoded, before, operand);
    access_operand(before.pc, source_of(operand), GuestRange::sized(start_of(operand, before), operand.size),
                   simulator);
  }
}

}  // namespace skidless::engine
