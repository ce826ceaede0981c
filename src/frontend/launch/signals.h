// The front end has no signal handlers. It blocks every signal and takes them one at a time. All of this
// uses raw system calls, since libc hides two signals that a program with another libc may use.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>

namespace skidless::launch {

using SignalSet = uint64_t;
inline constexpr SignalSet kAllSignals = ~SignalSet{0};
constexpr SignalSet only(int signal) { return SignalSet{1} << (signal - 1); }

// The settings that the front end's caller meant for the program.
class CallerSignals {
 public:
  // Blocks every signal, and makes sure that children can be waited for.
  static CallerSignals take_over();
  void restore() const;

 private:
  SignalSet mask_ = 0;
  std::array<uint64_t, 4> child_action_{};
};

// For the calling thread.
void block_all_signals();

siginfo_t await_signal();
std::optional<siginfo_t> take_pending_signal(SignalSet wanted);

// Stops or ends this process by `signal`, even if the caller ignores it.
void take_default_action(int signal);

}  // namespace skidless::launch
