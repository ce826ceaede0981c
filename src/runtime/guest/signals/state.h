// The guest's view of signals. The kernel's mirrors it, except that the runtime catches every signal
// that has a handler, and never blocks or ignores those that faults raise.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "common/abi/signal.h"
#include "runtime/x86/registers.h"

namespace skidless::guest {

inline constexpr std::array kFaultSignalList{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
inline constexpr auto kFaultSignals = abi::SigSet::of({SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP});

// By signal number. Where there is none, the kernel still has the action that the image inherited.
using SignalActions = std::array<std::optional<abi::Sigaction>, abi::kLastSignal + 1>;

struct SignalState {
  abi::SigSet mask;
  // Stands in for the mask during a call like sigsuspend, and until the signal that ended it is delivered.
  std::optional<abi::SigSet> waiting_mask;
  abi::SignalStack stack;
  // Every frame repeats the numbers of the last exception.
  x86::Fault last_fault;

  // One asynchronous signal at a time waits here, or else in Tracee::notices. Meanwhile the kernel blocks the
  // rest.
  static constexpr uint32_t kHoldsSignal = 1;
  static constexpr uint32_t kHoldsNotice = 2;
  std::atomic<uint32_t> holding = 0;
  siginfo_t held{};

  bool holds_signal() const { return (holding & kHoldsSignal) != 0; }
  abi::SigSet blocked() const { return waiting_mask.value_or(mask); }
};

}  // namespace skidless::guest
