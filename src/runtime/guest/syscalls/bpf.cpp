// Classic BPF, in the subset that seccomp allows.
#include <array>
#include <cstring>

#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

bool is_valid_arithmetic(const sock_filter& step) {
  const bool constant = BPF_SRC(step.code) == BPF_K;
  switch (BPF_OP(step.code)) {
    case BPF_ADD:
    case BPF_SUB:
    case BPF_MUL:
    case BPF_AND:
    case BPF_OR:
    case BPF_XOR: return true;
    case BPF_DIV: return !constant || step.k != 0;
    case BPF_LSH:
    case BPF_RSH: return !constant || step.k < 32;
    case BPF_NEG: return constant;
    default: return false;
  }
}

bool is_valid_step(const sock_filter& step, size_t steps_after) {
  switch (step.code) {
    case BPF_LD | BPF_ABS: return step.k < sizeof(seccomp_data) && step.k % 4 == 0;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX: return step.k < BPF_MEMWORDS;
    case BPF_LD:
    case BPF_LDX:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET:
    case BPF_RET | BPF_A: return true;
    case BPF_JMP | BPF_JA: return step.k < steps_after;
    default: break;
  }
  if (step.code > UINT8_MAX) return false;
  if (BPF_CLASS(step.code) == BPF_ALU) return is_valid_arithmetic(step);
  return BPF_CLASS(step.code) == BPF_JMP && BPF_OP(step.code) >= BPF_JEQ && BPF_OP(step.code) <= BPF_JSET &&
         step.jt < steps_after && step.jf < steps_after;
}

uint32_t calculate(int operation, uint32_t a, uint32_t operand) {
  switch (operation) {
    case BPF_ADD: return a + operand;
    case BPF_SUB: return a - operand;
    case BPF_MUL: return a * operand;
    case BPF_DIV: return a / operand;
    case BPF_AND: return a & operand;
    case BPF_OR: return a | operand;
    case BPF_XOR: return a ^ operand;
    case BPF_LSH: return a << (operand & 31);
    case BPF_RSH: return a >> (operand & 31);
    default: return -a;
  }
}

uint32_t steps_to_skip(const sock_filter& step, uint32_t a, uint32_t operand) {
  switch (BPF_OP(step.code)) {
    case BPF_JA: return step.k;
    case BPF_JEQ: return a == operand ? step.jt : step.jf;
    case BPF_JGT: return a > operand ? step.jt : step.jf;
    case BPF_JGE: return a >= operand ? step.jt : step.jf;
    default: return (a & operand) != 0 ? step.jt : step.jf;
  }
}

using Scratch = std::array<uint32_t, BPF_MEMWORDS>;

uint32_t load(const sock_filter& step, const seccomp_data& data, const Scratch& scratch) {
  uint32_t value = step.k;
  switch (BPF_MODE(step.code)) {
    case BPF_MEM: return scratch[step.k];
    case BPF_LEN: return sizeof data;
    case BPF_ABS:
      std::memcpy(&value, reinterpret_cast<const char*>(&data) + step.k, sizeof value);
      return value;
    default: return value;
  }
}

}  // namespace

bool is_valid_filter(std::span<const sock_filter> program) {
  if (program.empty() || program.size() > BPF_MAXINSNS || BPF_CLASS(program.back().code) != BPF_RET)
    return false;
  for (size_t at = 0; at < program.size(); at++) {
    if (!is_valid_step(program[at], program.size() - at - 1)) return false;
  }
  return true;
}

uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& data) {
  uint32_t a = 0;
  uint32_t x = 0;
  Scratch scratch{};
  for (size_t at = 0;; at++) {
    const sock_filter& step = program[at];
    const uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
    switch (BPF_CLASS(step.code)) {
      case BPF_LD: a = load(step, data, scratch); break;
      case BPF_LDX: x = load(step, data, scratch); break;
      case BPF_ST: scratch[step.k] = a; break;
      case BPF_STX: scratch[step.k] = x; break;
      case BPF_ALU:
        if (BPF_OP(step.code) == BPF_DIV && operand == 0) return 0;
        a = calculate(BPF_OP(step.code), a, operand);
        break;
      case BPF_JMP: at += steps_to_skip(step, a, operand); break;
      case BPF_RET: return BPF_RVAL(step.code) == BPF_A ? a : step.k;
      default: BPF_MISCOP(step.code) == BPF_TAX ? x = a : a = x;
    }
  }
}

}  // namespace skidless::guest
