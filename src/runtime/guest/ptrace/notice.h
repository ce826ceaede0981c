// How a thread learns that it must stop for its tracer. The kernel has stopped it somewhere in the runtime or
// in translated code, so the tracer's runtime lets it go on with a *notice*: a signal that the runtime always
// catches, with a mark in the padding of its siginfo. See docs/internals/ptrace.md.
#pragma once

#include <csignal>
#include <cstdint>
#include <cstring>
#include <optional>

#include "common/abi/signal.h"

namespace skidless::guest {

// What the kernel leaves in %rax when a signal interrupts a call.
inline constexpr long kRestartSys = -512;
inline constexpr long kRestartNoIntr = -513;
inline constexpr long kRestartNoHand = -514;
inline constexpr long kRestartBlock = -516;

constexpr bool is_restart_code(long result) {
  return (result <= kRestartSys && result >= kRestartNoHand) || result == kRestartBlock;
}

struct Notice {
  enum class Kind : uint8_t {
    Signal,     // the rest of the siginfo is the signal's
    GroupStop,  // of a thread that was not seized
    EventStop,  // PTRACE_EVENT_STOP
    Attached,   // the options are in si_value
    Seized,
    Wake,     // only ends a wait, or makes the thread look at its process
    Forward,  // to a tracer, from a thread of its process that has waited for a tracee
    // No notice: the tracer has seen this signal already, and the kernel is to act on it.
    Injected,
  };

  Kind kind = Kind::Signal;
  uint8_t signal = 0;
  // Of the call that it has interrupted, negated and less 511. The call itself returns EINTR.
  uint8_t restart = 0;
  uint8_t mark = kMark;

  static constexpr uint8_t kMark = 0xa7;
  static constexpr size_t kOffset = 3 * sizeof(int);
  // Pending signals of one number merge, so notices that can be pending together have different ones.
  static constexpr auto kCarriers = abi::SigSet::of({SIGILL, SIGFPE, SIGBUS});

  static std::optional<Notice> in(const siginfo_t& info) {
    Notice notice;
    std::memcpy(static_cast<void*>(&notice), reinterpret_cast<const char*>(&info) + kOffset, sizeof notice);
    const bool is_marked = notice.mark == kMark && notice.kind <= Kind::Injected;
    return is_marked && (notice.kind == Kind::Injected || kCarriers.has(info.si_signo))
               ? std::optional(notice)
               : std::nullopt;
  }

  siginfo_t put_in(siginfo_t info) const {
    std::memcpy(reinterpret_cast<char*>(&info) + kOffset, this, sizeof *this);
    if (kind == Kind::Signal) info.si_signo = SIGILL;
    if (kind == Kind::GroupStop || kind == Kind::EventStop) info.si_signo = SIGFPE;
    if (kind >= Kind::Attached && kind != Kind::Injected) info.si_signo = SIGBUS;
    return info;
  }

  siginfo_t taken_from(siginfo_t info) const {
    std::memset(reinterpret_cast<char*>(&info) + kOffset, 0, sizeof *this);
    info.si_signo = signal;
    return info;
  }

  long restart_code() const { return restart != 0 ? kRestartSys + 1 - restart : 0; }
  void set_restart_code(long code) { restart = static_cast<uint8_t>(kRestartSys + 1 - code); }
};

// Returns 0 or an errno. A signal handler may call it.
long send_notice(int pid, int tid, Notice notice, uint32_t value = 0);

// Whether one of the runtime's own timers has sent it.
bool is_own_timer(const siginfo_t& info);

}  // namespace skidless::guest
