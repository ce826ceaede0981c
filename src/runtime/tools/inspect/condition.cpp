#include <utility>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/requests.h"

namespace skidless::inspect {
namespace {

enum Code : uint8_t {
  Add = 0x02,
  Subtract,
  Multiply,
  DivideSigned,
  Divide,
  RemainderSigned,
  Remainder,
  ShiftLeft,
  ShiftRightSigned,
  ShiftRight,
  LogicalNot = 0x0e,
  And,
  Or,
  Xor,
  Not,
  Equal,
  LessSigned,
  Less,
  SignExtend,
  Load8,
  Load64 = Load8 + 3,
  GotoIf = 0x20,
  Goto,
  Constant8,
  Constant64 = Constant8 + 3,
  Register,
  End,
  Duplicate,
  Pop,
  ZeroExtend,
  Swap,
};

constexpr int kMaxOperations = 10'000;

std::optional<uint64_t> combine(uint8_t code, uint64_t a, uint64_t b) {
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  if (code >= DivideSigned && code <= Remainder && (b == 0 || (signed_a == INT64_MIN && signed_b == -1)))
    return std::nullopt;
  if (code >= ShiftLeft && code <= ShiftRight && b >= 64) return std::nullopt;
  switch (code) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case DivideSigned: return signed_a / signed_b;
    case Divide: return a / b;
    case RemainderSigned: return signed_a % signed_b;
    case Remainder: return a % b;
    case ShiftLeft: return a << b;
    case ShiftRightSigned: return signed_a >> b;
    case ShiftRight: return a >> b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Equal: return a == b;
    case LessSigned: return signed_a < signed_b;
    case Less: return a < b;
    default: return std::nullopt;
  }
}

class Evaluation {
 public:
  Evaluation(std::string_view bytecode, const x86::Registers& registers)
      : bytecode_(bytecode), registers_(registers) {}

  std::optional<uint64_t> run() {
    for (int done = 0; done < kMaxOperations && !has_failed_; done++) {
      const auto code = static_cast<uint8_t>(operand(1));
      if (code != End) {
        perform(code);
      } else if (const uint64_t value = pop(); !has_failed_) {
        return value;
      }
    }
    return std::nullopt;
  }

 private:
  uint64_t operand(size_t size) {
    has_failed_ |= next_ + size > bytecode_.size();
    uint64_t value = 0;
    while (!has_failed_ && size-- > 0) value = value << 8 | static_cast<uint8_t>(bytecode_[next_++]);
    return value;
  }
  uint64_t pop() {
    has_failed_ |= depth_ == 0;
    return has_failed_ ? 0 : stack_[--depth_];
  }
  void push(std::optional<uint64_t> value) {
    has_failed_ |= !value || depth_ == stack_.size();
    if (!has_failed_) stack_[depth_++] = value.value_or(0);
  }
  void load(size_t size) {
    uint64_t value = 0;
    has_failed_ |= !engine::read_guest({pop()}, &value, size);
    push(value);
  }
  void extend(bool is_signed) {
    const uint64_t unused = 64 - std::clamp<uint64_t>(operand(1), 1, 64);
    const uint64_t high = pop() << unused;
    push(is_signed ? static_cast<uint64_t>(static_cast<int64_t>(high) >> unused) : high >> unused);
  }
  void perform(uint8_t code);

  std::string_view bytecode_;
  const x86::Registers& registers_;
  size_t next_ = 0;
  std::array<uint64_t, 64> stack_;
  size_t depth_ = 0;
  bool has_failed_ = false;
};

void Evaluation::perform(uint8_t code) {
  if (code >= Load8 && code <= Load64) return load(size_t{1} << (code - Load8));
  if (code >= Constant8 && code <= Constant64) return push(operand(size_t{1} << (code - Constant8)));
  switch (code) {
    case LogicalNot: return push(pop() == 0);
    case Not: return push(~pop());
    case SignExtend: return extend(true);
    case ZeroExtend: return extend(false);
    case Goto:
    case GotoIf:
      if (const uint64_t target = operand(2); code == Goto || pop() != 0) next_ = target;
      return;
    case Register: {
      const uint64_t number = operand(2);
      has_failed_ |= number >= replay_rpc::GeneralCount;
      return push(has_failed_ ? 0 : general_register(registers_, number));
    }
    default: break;
  }
  const uint64_t top = pop();
  if (code == Pop) return;
  const uint64_t below = code == Duplicate ? top : pop();
  if (code != Duplicate && code != Swap) return push(combine(code, below, top));
  push(top);
  push(below);
}

}  // namespace

std::optional<uint64_t> evaluate(std::string_view bytecode, const x86::Registers& registers) {
  return Evaluation(bytecode, registers).run();
}

}  // namespace skidless::inspect
