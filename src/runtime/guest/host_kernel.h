#pragma once

#include <ucontext.h>

#include "runtime/guest/kernel.h"

namespace skidless::guest {

// The real kernel.
class HostKernel final : public Kernel {
 public:
  void perform(Thread& thread, Syscall& call) override;

  // For the signal handler. A guest's call that has not begun, or that the kernel is about to begin
  // again, returns at once, so that it cannot block with the signal undelivered.
  static void cancel_call(ucontext_t& context);
};

}  // namespace skidless::guest
