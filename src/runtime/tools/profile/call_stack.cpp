#include "runtime/tools/profile/call_stack.h"

#include <algorithm>
#include <utility>

#include "common/samples/messages.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::profile {
namespace {

using x86::Reg;

// A switch of stacks pushes or pops a few registers on either side of its load of %rsp.
constexpr uint64_t kSlack = 256;
// No stack is smaller, so a step this short stays on the same one.
constexpr uint64_t kSmallestStack = 2 * kKiB;
constexpr uint64_t kLargestAlloca = 8 * kMiB;
constexpr uint64_t kLargestUnseenFrame = 64 * kKiB;
// A stack can lie inside another, as an array in one of its frames.
constexpr int kMaxNestedStacks = 16;

bool follows_call(GuestAddr address) {
  using Bytes = std::array<uint8_t, 8>;
  if (address.raw < kPageSize || address.raw >> 47 != 0) return false;
  const auto before = engine::read_guest<Bytes>(address - sizeof(Bytes));
  // The call may be the first thing in its mapping.
  if (!before)
    return address - address.page_down() < sizeof(Bytes) && engine::read_guest<uint8_t>(address - 1);
  if ((*before)[3] == 0xe8) return true;
  const auto starts_indirect_call = [](uint8_t opcode, uint8_t modrm) {
    return opcode == 0xff && (modrm >> 3 & 7) == 2;
  };
  return std::ranges::adjacent_find(*before, starts_indirect_call) != before->end();
}

GuestAddr return_address_in(GuestAddr slot) {
  const GuestAddr address = engine::read_guest<GuestAddr>(slot).value_or(GuestAddr{});
  return follows_call(address) ? address : GuestAddr{};
}

// Go moves stacks, and goroutines move between threads, but its code keeps frame pointers.
void append_unseen_callers(const x86::Registers& registers, GuestAddr outermost_slot,
                           std::vector<GuestAddr>& chain) {
  GuestAddr below{registers[Reg::Rsp] - 1};
  for (GuestAddr frame{registers[Reg::Rbp]}; frame > below && frame - below < kLargestUnseenFrame;) {
    const GuestAddr slot = frame + sizeof(GuestAddr);
    if (slot > outermost_slot) {
      const GuestAddr address = return_address_in(slot);
      if (address.raw == 0) return;
      chain.push_back(address);
    }
    below = std::exchange(frame, engine::read_guest<GuestAddr>(frame).value_or(GuestAddr{}));
  }
}

}  // namespace

void CallStack::drop_frames_below(GuestAddr sp) {
  std::vector<Frame>& frames = current_.frames;
  while (!frames.empty() && frames.back().slot < sp) frames.pop_back();
  current_.frames_read = std::min(current_.frames_read, frames.size());
  sp_ = sp;
}

void CallStack::keep(size_t frames) {
  current_.frames.resize(frames);
  current_.frames_read = std::min(current_.frames_read, frames);
}

void CallStack::unwound_to(GuestAddr sp) {
  if (sp > current_.top && !return_to_known_stack(sp)) current_.top = sp + kSlack;
  drop_frames_below(sp);
}

// longjmp and exceptions land in a function, about where its last call was made. A stack that lies in
// one of this stack's frames has its top far above that.
bool CallStack::is_jump_outward(GuestAddr to) const {
  if (to < sp_ || to > current_.top) return false;
  const auto outermost_left =
      std::ranges::partition_point(current_.frames, [&](const Frame& frame) { return frame.slot >= to; });
  return outermost_left == current_.frames.end() || to - outermost_left->slot < kSmallestStack;
}

// As clang's alloca does, and assembly code that aligns its frame.
bool CallStack::grows_frame(GuestAddr to, uint32_t ebp) const {
  if (to > sp_) return false;
  const bool has_frame_pointer =
      !current_.frames.empty() &&
      static_cast<uint32_t>(current_.frames.back().slot.raw - sizeof(GuestAddr)) == ebp;
  return sp_ - to < (has_frame_pointer ? kLargestAlloca : 2 * kSmallestStack);
}

void CallStack::stack_loaded(GuestAddr from, GuestAddr to, uint32_t ebp) {
  drop_frames_below(from);
  if (!is_jump_outward(to) && !return_to_known_stack(to) && !grows_frame(to, ebp))
    switch_to({.top = to + kSlack});
  drop_frames_below(to);
}

bool CallStack::return_to_known_stack(GuestAddr sp) {
  auto candidate = suspended_.upper_bound(sp + kSlack);
  for (int tries = 0; tries < kMaxNestedStacks && candidate != suspended_.begin(); tries++) {
    if ((--candidate)->second.top < sp) continue;
    Stack stack = std::move(suspended_.extract(candidate).mapped());
    // Another thread may have run on it.
    if (!stack.seen_from_start) stack.frames_read = 0;
    // A handler's stack is done with, unless a second signal has interrupted it.
    if (!current_.interrupted.empty()) current_ = {};
    switch_to(std::move(stack));
    return true;
  }
  return false;
}

void CallStack::switch_to(Stack stack) {
  if (current_.top.raw != 0) suspended_.insert_or_assign(sp_, std::move(current_));
  current_ = std::move(stack);
  switches_++;
}

void CallStack::interrupt(const x86::Registers& registers) {
  resume_at({registers[Reg::Rsp]});
  entering_handler_from_ = {{registers.pc.raw | samples::kInterrupted}};
  append_callers(registers, entering_handler_from_);
}

void CallStack::resume_at(GuestAddr sp) {
  if (current_.top.raw == 0 || !entering_handler_from_.empty()) {
    switch_to({.top = sp + kSlack,
               .interrupted = std::exchange(entering_handler_from_, {}),
               .seen_from_start = true});
    sp_ = sp;
  } else if (sp != sp_) {
    stack_loaded(sp_, sp, 0);
  }
}

void CallStack::append_callers(const x86::Registers& registers, std::vector<GuestAddr>& chain) {
  std::vector<Frame>& frames = current_.frames;
  for (size_t& read = current_.frames_read; read < frames.size(); read++)
    frames[read].return_address = return_address_in(frames[read].slot);
  for (size_t depth = frames.size(); depth-- > 0;) {
    if (frames[depth].return_address.raw != 0) chain.push_back(frames[depth].return_address);
  }
  if (!current_.seen_from_start)
    append_unseen_callers(registers, frames.empty() ? GuestAddr{} : frames[0].slot, chain);
  chain.insert(chain.end(), current_.interrupted.begin(), current_.interrupted.end());
}

}  // namespace skidless::profile
