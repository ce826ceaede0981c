// Logs each access to memory that could be part of a race, or of what prevents one.
#pragma once

#include <unordered_map>

#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/tools/inspect/mapped_files.h"

namespace skidless::inspect {

struct LoggedAccess {
  // The C library's own accesses order others, but are never blamed.
  enum Flag : uint8_t { kReads = 1, kWrites = 2, kIsAtomic = 4, kIsLibrarys = 8, kIsOwn = 16 };

  uint64_t address;
  uint32_t site;  // stands for its instruction
  uint16_t size;
  uint16_t flags;
};

class AccessLog final : public engine::Instrumentation {
 public:
  static constexpr uint32_t kInstructions = 1 << 14;
  static constexpr uint32_t kPerInstruction = 2;

  explicit AccessLog(const MappedFiles& files)
      : Instrumentation(
            {.reads_registers = true,
             .trace_instructions = 2 * kInstructions,
             .trace_words_per_instruction = kPerInstruction * sizeof(LoggedAccess) / sizeof(uint64_t)}),
        files_(files) {}

  // Those of an instruction's operands that get an entry.
  static std::vector<x86::MemoryOperand> logged(std::vector<x86::MemoryOperand> operands);
  bool is_at(const LoggedAccess& access, GuestAddr pc) const;
  void emit_before(const engine::Site& site, const engine::Instruction& instruction) override;

 private:
  uint16_t flags_of(const engine::Instruction& instruction, const x86::MemoryOperand& operand) const;

  const MappedFiles& files_;
  std::unordered_map<uint64_t, uint32_t> sites_;
};

}  // namespace skidless::inspect
