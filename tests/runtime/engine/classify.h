// The oracle's own opinion of what an instruction counts as. It goes by opcode numbers, where the
// engine goes by Zydis's mnemonics and operand tables: Zydis only splits the bytes into fields here.
#pragma once

#include <cstdint>
#include <span>

#include "common/counts/event.h"
#include "runtime/engine/engine.h"

namespace skidless::engine::test {

struct Classified {
  counts::Counts events;  // if it retires
  uint8_t length = 0;
  bool repeats = false;
  bool pushes_flags = false;
  bool is_syscall = false;
};

// `before` decides whether a conditional branch is taken: its target may be the next instruction.
Classified classify(std::span<const uint8_t> bytes, const Registers& before);

}  // namespace skidless::engine::test
