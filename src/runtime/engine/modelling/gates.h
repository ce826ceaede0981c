// How a thread stops before the very instruction that misses.
//
// A gate stands before each instruction that has a chance to, and takes one from the thread's credit, which
// starts as the number of misses that are left. When none is left, the gate calls ThreadModels::at_gate,
// without leaving the code cache. That simulates what is pending, and looks at what the instruction would do.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

constexpr ThreadWord model_word(size_t offset) { return {static_cast<int32_t>(SCRATCH_GATE_OWNER + offset)}; }

enum class GateKind : uint8_t { TakesCredit, AlwaysAsks };

// What a gate says of its instruction, in ModelWords::gate.
struct Gate {
  // How to know where it is about to go.
  enum class Branch : uint8_t {
    None,
    IsTakenIfOutcome,  // by its low byte
    GoesToOutcome,
    GoesWhereItLoads,
    Unknown,
  };

  uint16_t pc;  // its low bits
  Branch branch;
  uint8_t unused = 0;
};

// It comes after the instruction's entries in the model log.
void emit_gate(const Site& site, const Instruction& instruction, GateKind kind);

extern "C" void skidless_gate();

}  // namespace skidless::engine
