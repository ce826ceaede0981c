#pragma once

#include <array>
#include <csignal>
#include <cstdint>

#include "base/units.h"

namespace skidless::x86 {

// In the order of their encodings.
enum class Reg : uint8_t {
  Rax,
  Rcx,
  Rdx,
  Rbx,
  Rsp,
  Rbp,
  Rsi,
  Rdi,
  R8,
  R9,
  R10,
  R11,
  R12,
  R13,
  R14,
  R15,
  None
};

// Holds the instruction counter in translated code. Compilers reach for this register last.
inline constexpr Reg kCounterReg = Reg::R11;

namespace flag {
inline constexpr uint64_t kArithmetic = 0x8d5;
inline constexpr uint64_t kZero = 1 << 6;
inline constexpr uint64_t kTrap = 1 << 8;
inline constexpr uint64_t kDirection = 1 << 10;
inline constexpr uint64_t kOverflow = 1 << 11;
inline constexpr uint64_t kResume = 1 << 16;
inline constexpr uint64_t kAlignmentCheck = 1 << 18;
inline constexpr uint64_t kInitial = 0x202;
}  // namespace flag

struct Registers {
  std::array<uint64_t, 16> general{};
  uint64_t flags = flag::kInitial;
  uint64_t fs_base = 0;
  uint64_t gs_base = 0;
  GuestAddr pc;

  uint64_t& operator[](Reg reg) { return general[static_cast<size_t>(reg)]; }
  uint64_t operator[](Reg reg) const { return general[static_cast<size_t>(reg)]; }
  bool operator==(const Registers&) const = default;
};

// What the kernel would tell a signal handler about an exception.
struct Fault {
  int signal = 0;
  int code = 0;
  GuestAddr address;
  uint64_t vector = 0;
  uint64_t error_code = 0;
  uint32_t protection_key = 0;
};

namespace exception {
inline constexpr uint64_t kDebug = 1;
inline constexpr uint64_t kBreakpoint = 3;
inline constexpr uint64_t kOverflow = 4;
inline constexpr uint64_t kInvalidOpcode = 6;
inline constexpr uint64_t kGeneralProtection = 13;
inline constexpr uint64_t kPageFault = 14;
}  // namespace exception

inline constexpr Fault kGeneralProtectionFault{
    .signal = SIGSEGV, .code = SI_KERNEL, .vector = exception::kGeneralProtection};

constexpr Fault invalid_opcode_at(GuestAddr pc) {
  return {SIGILL, ILL_ILLOPN, pc, exception::kInvalidOpcode};
}

}  // namespace skidless::x86
