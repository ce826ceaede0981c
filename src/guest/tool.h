// What a tool sees of a guest, besides its system calls. Each is called by the thread that it names.
#pragma once

#include <csignal>

#include "base/units.h"
#include "x86/instruction.h"

namespace skidless::guest {

struct Thread;

struct MappingChange {
  enum class Kind : uint8_t { Mapped, Protected, Unmapped };

  Kind kind;
  GuestRange range;
  int protection = 0;
  int flags = 0;
  int fd = -1;
  uint64_t offset = 0;
};

class Tool {
 public:
  // A new thread or process, before its first instruction.
  virtual void thread_started(Thread& /*thread*/) {}
  // With `whole_process`, the other threads have stopped for good, and get no call of their own.
  virtual void thread_ending(Thread& /*thread*/, bool /*whole_process*/) {}
  // An exec has succeeded, and nothing of the new image is mapped yet.
  virtual void image_started(Thread& /*thread*/) {}
  virtual void mapping_changed(Thread& /*thread*/, const MappingChange& /*change*/) {}
  // The thread is about to enter the signal's handler.
  virtual void signal_due(Thread& /*thread*/, const siginfo_t& /*info*/) {}
  // Returns whether it has put the instruction's result in the registers.
  virtual bool supply_result(Thread& /*thread*/, const x86::Trap& /*trap*/) { return false; }
  // Asked whenever the thread is about to run, so also when it has reached the last deadline.
  virtual InsnCount deadline(Thread& /*thread*/) { return InsnCount::never(); }

 protected:
  ~Tool() = default;
};

}  // namespace skidless::guest
