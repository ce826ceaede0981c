#pragma once

#include <ucontext.h>

#include <optional>

#include "base/units.h"
#include "runtime/guest/kernel.h"

namespace skidless::guest {

// The real kernel.
class HostKernel final : public Kernel {
 public:
  void perform(Thread& thread, Syscall& call) override;

  // For the signal handler. A guest's call that has not begun, or that the kernel is about to begin
  // again, returns at once, so that it cannot block with the signal undelivered.
  static void cancel_call(ucontext_t& context);
  // The number of the call that translated code has just made by itself, if it has.
  static std::optional<uint64_t> direct_call_in(const ucontext_t& context);
  // Whether a guest's call returns to there.
  static bool is_end_of_guests_call(HostAddr pc);
};

}  // namespace skidless::guest
