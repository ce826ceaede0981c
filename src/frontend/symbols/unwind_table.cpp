// libdwfl's own unwinder is for one process with fixed mappings, and reads the rules anew at each frame.
#include "frontend/symbols/unwind_table.h"

#include <dwarf.h>

#include <cstring>

namespace skidless::symbols {
namespace {

// Knows the operations that compilers, linkers and libc put in call frame information.
class Evaluator {
 public:
  Evaluator(const StackCopy& memory, const FrameState& state) : memory_(memory), state_(state) {}

  void set_frame_address(uint64_t address) { frame_address_ = address; }
  std::optional<uint64_t> evaluate(std::span<const Dwarf_Op> operations) {
    size_ = 0;
    for (const Dwarf_Op& operation : operations) {
      const auto result = apply(operation);
      if (!result || size_ == values_.size()) return std::nullopt;
      values_[size_++] = *result;
    }
    return pop();
  }

 private:
  std::optional<uint64_t> pop() { return size_ != 0 ? std::optional(values_[--size_]) : std::nullopt; }
  std::optional<uint64_t> register_plus(uint64_t number, uint64_t offset) const {
    return number < state_.registers.size() ? std::optional(state_.registers[number] + offset) : std::nullopt;
  }

  std::optional<uint64_t> apply(const Dwarf_Op& operation) {
    const uint8_t code = operation.atom;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return code - DW_OP_lit0;
    if (code >= DW_OP_const1u && code <= DW_OP_consts) return operation.number;
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
      return register_plus(code - DW_OP_breg0, operation.number);
    if (code == DW_OP_bregx) return register_plus(operation.number, operation.number2);
    if (code == DW_OP_regx) return register_plus(operation.number, 0);
    if (code == DW_OP_call_frame_cfa) return frame_address_;
    const auto top = pop();
    if (!top || code == DW_OP_stack_value) return top;
    if (code == DW_OP_deref) return memory_.word_at(*top);
    if (code == DW_OP_plus_uconst) return *top + operation.number;
    const auto below = pop();
    return below ? combine(code, *below, *top) : std::nullopt;
  }

  static std::optional<uint64_t> combine(uint8_t code, uint64_t left, uint64_t right) {
    switch (code) {
      case DW_OP_plus: return left + right;
      case DW_OP_minus: return left - right;
      case DW_OP_mul: return left * right;
      case DW_OP_and: return left & right;
      case DW_OP_shl: return left << (right & 63);
      case DW_OP_ge: return left >= right ? 1 : 0;
      default: return std::nullopt;
    }
  }

  const StackCopy& memory_;
  const FrameState& state_;
  uint64_t frame_address_ = 0;
  std::array<uint64_t, 8> values_{};
  size_t size_ = 0;
};

}  // namespace

std::optional<uint64_t> StackCopy::word_at(uint64_t address) const {
  uint64_t word = 0;
  if (bytes.size() < sizeof word || address - start > bytes.size() - sizeof word) return std::nullopt;
  std::memcpy(&word, &bytes[address - start], sizeof word);
  return word;
}

Dwarf_Frame* UnwindTable::rules_at(uint64_t address) {
  const auto [entry, is_new] = rules_.try_emplace(address, nullptr, std::free);
  if (!is_new) return entry->second.get();
  for (const auto find_table : {dwfl_module_eh_cfi, dwfl_module_dwarf_cfi}) {
    Dwarf_Addr bias = 0;
    Dwarf_CFI* table = find_table(module_, &bias);
    if (Dwarf_Frame* rules = nullptr;
        table != nullptr && dwarf_cfi_addrframe(table, address - bias, &rules) == 0) {
      entry->second.reset(rules);
      break;
    }
  }
  return entry->second.get();
}

UnwindTable::Step UnwindTable::step_out(uint64_t address, const StackCopy& stack, FrameState& state) {
  Dwarf_Frame* rules = rules_at(address);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (rules == nullptr || dwarf_frame_cfa(rules, &operations, &count) != 0) return Step::NoRule;
  Evaluator evaluator(stack, state);
  const auto frame_address = evaluator.evaluate({operations, count});
  if (!frame_address) return Step::End;
  evaluator.set_frame_address(*frame_address);

  FrameState caller = state;
  caller.registers[FrameState::kRsp] = *frame_address;
  caller.registers[FrameState::kPc] = 0;
  dwarf_frame_info(rules, nullptr, nullptr, &caller.is_interrupted);
  for (size_t number = 0; number < caller.registers.size(); number++) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(rules, static_cast<int>(number), room.data(), &operations, &count) != 0 ||
        count == 0)
      continue;
    auto value = evaluator.evaluate({operations, count});
    const uint8_t last = operations[count - 1].atom;
    if (value && last != DW_OP_stack_value && last != DW_OP_regx) value = stack.word_at(*value);
    // In an epilogue, the rule for a register that has been popped points below the copy.
    if (value) caller.registers[number] = *value;
  }
  state = caller;
  return state.registers[FrameState::kPc] != 0 ? Step::Caller : Step::End;
}

}  // namespace skidless::symbols
