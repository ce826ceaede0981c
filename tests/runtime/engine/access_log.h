// A whole per-access tool: it logs the address of each memory operand that one lea computes.
#pragma once

#include <functional>
#include <vector>

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine::test {

// For each instruction with such operands, their addresses and then its own.
class AccessLog final : public Instrumentation, public TraceReader {
 public:
  AccessLog()
      : Instrumentation({.name = "access log",
                         .reads_registers = true,
                         .trace_instructions = 1024,
                         .trace_words_per_instruction = 3}) {}

  static std::vector<MemoryOperand> logged_operands(std::span<const uint8_t> bytes, GuestAddr pc) {
    std::vector<MemoryOperand> operands = memory_operands(bytes, pc);
    std::erase_if(operands, std::not_fn(Site::can_address));
    return operands;
  }

  void emit_before(const Site& site, const Instruction& instruction) override {
    const auto operands = logged_operands(instruction.encoding(), instruction.pc);
    if (operands.empty() || instruction.flow == Flow::Trap) return;
    for (const MemoryOperand& operand : operands) site.log_address(operand);
    site.log(uint64_t{operands.size()} << kCountShift | instruction.pc.raw);
  }

  void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) override {
    if (faulted && !trace.empty() &&
        trace.back() << (64 - kCountShift) == registers.pc.raw << (64 - kCountShift))
      trace = trace.first(trace.size() - 1 - (trace.back() >> kCountShift));
    words.insert(words.end(), trace.begin(), trace.end());
  }

  static constexpr int kCountShift = 48;
  std::vector<uint64_t> words;
};

}  // namespace skidless::engine::test
