// The calls that a thread is in, kept as the stack slots that hold their return addresses. So a frame
// ends when the stack pointer passes it, whether by a return, a longjmp or an exception.
#pragma once

#include <map>
#include <vector>

#include "runtime/engine/instrumentation/call_log.h"
#include "runtime/x86/registers.h"

namespace skidless::profile {

class CallStack final : public engine::CallObserver {
 public:
  struct Frame {
    GuestAddr slot;
    GuestAddr return_address;  // 0 if the slot turns out to hold none
    // Only a CallGraph knows these.
    GuestAddr site;
    GuestAddr callee;
  };

  void unwound_to(GuestAddr sp) override;
  void called(GuestAddr return_slot) override { current_.frames.push_back({return_slot}); }
  void stack_loaded(GuestAddr from, GuestAddr to, uint32_t ebp) override;

  // The thread is about to go from these registers to a signal's handler.
  void interrupt(const x86::Registers& registers);
  // The thread is about to run. The runtime may have moved its stack pointer.
  void resume_at(GuestAddr sp);

  // Appends the return addresses, the innermost first.
  void append_callers(const x86::Registers& registers, std::vector<GuestAddr>& chain);

  // Those of the stack that the thread is on, the outermost first.
  std::span<const Frame> frames() const { return current_.frames; }
  void push(const Frame& frame) { current_.frames.push_back(frame); }
  void keep(size_t frames);
  // How often it has gone to another stack.
  uint64_t switches() const { return switches_; }

 private:
  struct Stack {
    std::vector<Frame> frames;
    size_t frames_read = 0;
    GuestAddr top;
    // For a handler, what the signal interrupted.
    std::vector<GuestAddr> interrupted;
    // Otherwise it may have frames from before we saw it.
    bool seen_from_start = false;
  };

  void drop_frames_below(GuestAddr sp);
  bool is_jump_outward(GuestAddr to) const;
  bool grows_frame(GuestAddr to, uint32_t ebp) const;
  bool return_to_known_stack(GuestAddr sp);
  void switch_to(Stack stack);

  Stack current_;
  GuestAddr sp_;
  uint64_t switches_ = 0;
  std::map<GuestAddr, Stack> suspended_;  // by where the stack pointer left them
  std::vector<GuestAddr> entering_handler_from_;
};

}  // namespace skidless::profile
