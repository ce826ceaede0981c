// The memory that an instruction reads and writes, implied operands included.
#pragma once

#include <Zydis/DecoderTypes.h>

#include <span>
#include <vector>

#include "runtime/x86/registers.h"

namespace skidless::x86 {

struct MemoryOperand {
  enum class Segment : uint8_t { None, Fs, Gs };
  enum class Reach : uint8_t {
    Fixed,     // at most `size` bytes from its address on
    Repeated,  // a rep string instruction's
    Unknown,   // a scatter, a gather, a bit string and the like
  };

  uint64_t displacement = 0;  // a RIP-relative operand's whole address
  uint32_t size = 0;
  Reg base = Reg::None;
  Reg index = Reg::None;
  uint8_t scale_shift = 0;
  Segment segment = Segment::None;
  Reach reach = Reach::Fixed;
  bool short_address = false;
  bool reads = false;
  bool writes = false;
  bool is_hint = false;  // a cache flush's

  bool is_constant() const {
    return reach == Reach::Fixed && segment == Segment::None && base == Reg::None && index == Reg::None;
  }
  // The bytes that it covers, given the registers before the instruction, and the %rcx that a rep leaves.
  GuestRange range(const Registers& before, uint64_t rcx_after = 0) const;
};

// Empty if `bytes` start with no valid instruction.
std::vector<MemoryOperand> memory_operands(std::span<const uint8_t> bytes, GuestAddr pc);
std::vector<MemoryOperand> memory_operands(const ZydisDecodedInstruction& instruction,
                                           const ZydisDecodedOperand* operands, GuestAddr pc);

}  // namespace skidless::x86
