// Every effect that a guest has on the host crosses this interface, the loader's included. The real
// one performs it; a tool wraps it, or replaces it.
#pragma once

#include "base/sys.h"

namespace skidless::guest {

struct Thread;

// Results that the guest never sees. They are the kernel's own internal errnos, so no call returns them.
inline constexpr long kRestart = -512;     // a signal interrupted the call: run its handler, then call again
inline constexpr long kNotStarted = -513;  // a signal came first

struct Syscall {
  enum class Origin : uint8_t {
    Runtime,  // one step of something that the runtime does for the guest
    Guest,    // does not start while the thread holds a signal
    Vdso,
  };

  long number = 0;
  sys::Args args{};
  Origin origin = Origin::Guest;
  long result = 0;
};

class Kernel {
 public:
  virtual void perform(Thread& thread, Syscall& call) = 0;

 protected:
  ~Kernel() = default;
};

}  // namespace skidless::guest
