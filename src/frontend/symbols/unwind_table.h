// Finds a function's caller in a copy of the stack, by the file's call frame information.
#pragma once

#include <elfutils/libdwfl.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

namespace skidless::symbols {

struct StackCopy {
  uint64_t start;
  std::span<const std::byte> bytes;

  std::optional<uint64_t> word_at(uint64_t address) const;
};

struct FrameState {
  // In DWARF's order.
  static constexpr size_t kRbp = 6;
  static constexpr size_t kRsp = 7;
  static constexpr size_t kPc = 16;

  std::array<uint64_t, kPc + 1> registers;
  // Otherwise the pc is a return address, and the frame is in the call before it.
  bool is_interrupted = true;
};

class UnwindTable {
 public:
  enum class Step : uint8_t { Caller, NoRule, End };

  explicit UnwindTable(Dwfl_Module* module) : module_(module) {}

  // `address` is where the frame is in this file.
  Step step_out(uint64_t address, const StackCopy& stack, FrameState& state);

 private:
  using Rules = std::unique_ptr<Dwarf_Frame, void (*)(void*)>;

  Dwarf_Frame* rules_at(uint64_t address);

  Dwfl_Module* module_;
  std::unordered_map<uint64_t, Rules> rules_;
};

}  // namespace skidless::symbols
