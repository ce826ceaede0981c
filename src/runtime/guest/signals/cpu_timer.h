// Interrupts a thread whenever it has used so much CPU time, unseen by the guest.
//
// The timer's signal is one that faults raise, since the runtime always catches those and never blocks them.
// The kernel sends it on the way back to user mode, so it interrupts no system call.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <optional>

#include "runtime/engine/cpu.h"

namespace skidless::guest {

class CpuTimer {
 public:
  // Where it found the thread. Translated code runs on to its next check, by when the stack may be another.
  enum class Tick : uint8_t { InTranslatedCode, InKernel, InRuntime };

  class Listener {
   public:
    // The signal handler calls it if the tick is on a guest's instruction. So the thread holds no lock. Of
    // the registers, the pc, %rsp and %rbp are set.
    virtual void ticked_at(const x86::Registers& registers) = 0;

   protected:
    ~Listener() = default;
  };

  // For the calling host thread. Returns 0 or a negative errno. Neither a fork nor an exec keeps the timer.
  long start(uint64_t period_ns, Listener& listener);
  void stop();

  // For the signal handler. Returns whether the signal was this timer's.
  bool catches(const siginfo_t& info, ucontext_t& context, engine::Cpu& cpu, const engine::CodeCache& cache);
  // The first one since the last call.
  std::optional<Tick> take_tick();

 private:
  std::optional<int> id_;
  Listener* listener_ = nullptr;
  std::atomic<bool> has_ticked_ = false;
  Tick tick_{};
};

}  // namespace skidless::guest
