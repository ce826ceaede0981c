#pragma once

#include <Zydis/DecoderTypes.h>

#include <optional>

#include "runtime/engine/engine.h"

namespace skidless::engine {

struct DecodedInFull {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

// The guest's instruction at `pc`.
std::optional<DecodedInFull> decode_at(GuestAddr pc);

struct DataAddresses {
  GuestAddr loaded;  // 0 for none, and for a gather
  GuestAddr stored;
};

// Where the instruction at pc is about to read and write first.
DataAddresses data_addresses(const Registers& registers);

}  // namespace skidless::engine
