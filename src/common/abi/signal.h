// The kernel's own signal structures, which differ from libc's.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <initializer_list>

namespace skidless::abi {

inline constexpr int kLastSignal = 64;

struct SigSet {
  uint64_t bits = 0;

  static constexpr SigSet of(std::initializer_list<int> signals) {
    SigSet set;
    for (const int signal : signals) set.bits |= uint64_t{1} << (signal - 1);
    return set;
  }
  static constexpr SigSet all() { return {UINT64_MAX}; }
  constexpr bool has(int signal) const { return (bits >> (signal - 1) & 1) != 0; }
  constexpr SigSet operator|(SigSet other) const { return {bits | other.bits}; }
  constexpr SigSet without(SigSet other) const { return {bits & ~other.bits}; }
  bool operator==(const SigSet&) const = default;
};

inline constexpr SigSet kUnblockable = SigSet::of({SIGKILL, SIGSTOP});
inline constexpr SigSet kAccessFaults = SigSet::of({SIGSEGV, SIGBUS});
inline constexpr SigSet kStopSignals = SigSet::of({SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU});
inline constexpr SigSet kIgnoredByDefault = SigSet::of({SIGCHLD, SIGCONT, SIGURG, SIGWINCH});

inline constexpr uint64_t kSaRestorer = 0x0400'0000;
inline constexpr uint64_t kSaExposeTagBits = 0x800;
inline constexpr uint64_t kKnownSaFlags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                          SA_NODEFER | SA_RESETHAND | kSaExposeTagBits | kSaRestorer;
inline constexpr int kTrapPerf = 6;
inline constexpr int kSysSeccomp = 1;

struct Sigaction {
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kIgnore = 1;

  uint64_t handler = kDefault;
  uint64_t flags = 0;
  uint64_t restorer = 0;
  SigSet mask;

  bool has_handler() const { return handler > kIgnore; }
};

struct SignalStack {
  static constexpr uint32_t kAutoDisarm = 1U << 31;
  static constexpr uint64_t kMinSize = 2048;

  uint64_t start = 0;
  uint32_t flags = SS_DISABLE;
  uint32_t padding = 0;
  uint64_t size = 0;
};

struct Sigcontext {
  static constexpr uint16_t kUserCode = 0x33;
  static constexpr uint16_t kUserData = 0x2b;

  std::array<uint64_t, 16> general;  // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp
  uint64_t pc;
  uint64_t flags;
  uint16_t cs, gs, fs, ss;
  uint64_t error_code;
  uint64_t vector;
  SigSet old_mask;
  uint64_t fault_address;
  uint64_t vector_state;
  std::array<uint64_t, 8> reserved;
};

struct Ucontext {
  // The frame has an XSAVE area, and saves and restores %ss.
  static constexpr uint64_t kFlags = 7;

  uint64_t flags;
  uint64_t link;
  SignalStack stack;
  Sigcontext machine;
  SigSet mask;
};

struct SignalFrame {
  uint64_t return_address;
  Ucontext context;
  siginfo_t info;
};
static_assert(sizeof(SignalFrame) == 440);

// The kernel describes a frame's XSAVE area in bytes that FXSAVE leaves to software.
struct XsaveDescription {
  static constexpr size_t kOffset = 464;
  static constexpr uint32_t kMagic = 0x4650'5853;
  static constexpr uint32_t kEndMagic = 0x4650'5845;  // follows the area

  uint32_t magic;
  uint32_t size_with_end_magic;
  uint64_t features;
  uint32_t size;
  std::array<uint32_t, 7> padding;
};

}  // namespace skidless::abi
