// Signal frames on the guest's stack, laid out as the kernel's are.
#include <cstring>

#include "common/cpuid/cpuid.h"
#include "runtime/engine/emulation.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/delivery.h"

namespace skidless::guest {
namespace {

using abi::SignalStack;
using abi::XsaveDescription;
using x86::Reg;
using x86::VectorState;

constexpr uint64_t kRedZone = 128;
constexpr std::array kFrameOrder{Reg::R8,  Reg::R9,  Reg::R10, Reg::R11, Reg::R12, Reg::R13,
                                 Reg::R14, Reg::R15, Reg::Rdi, Reg::Rsi, Reg::Rbp, Reg::Rbx,
                                 Reg::Rdx, Reg::Rax, Reg::Rcx, Reg::Rsp};
constexpr uint64_t kRestoredFlags =
    x86::flag::kArithmetic | x86::flag::kTrap | x86::flag::kDirection | x86::flag::kAlignmentCheck;

bool lies_in(const SignalStack& stack, uint64_t sp) {
  return sp > stack.start && sp - stack.start <= stack.size;
}

bool is_running_on(const SignalStack& stack, uint64_t sp) {
  return (stack.flags & SignalStack::kAutoDisarm) == 0 && lies_in(stack, sp);
}

long set_stack(Thread& thread, SignalStack wanted) {
  SignalStack& stack = thread.signals.stack;
  if (is_running_on(stack, thread.cpu.registers[Reg::Rsp])) return -EPERM;
  const uint32_t mode = wanted.flags & ~SignalStack::kAutoDisarm;
  if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return -EINVAL;
  if (mode != SS_DISABLE && wanted.size < SignalStack::kMinSize) return -ENOMEM;
  stack = mode == SS_DISABLE ? SignalStack{.flags = wanted.flags}
                             : SignalStack{.start = wanted.start, .flags = wanted.flags, .size = wanted.size};
  return 0;
}

abi::Ucontext context_of(const Thread& thread, GuestAddr vectors) {
  const x86::Registers& registers = thread.cpu.registers;
  const SignalState& state = thread.signals;
  abi::Ucontext context{.flags = abi::Ucontext::kFlags, .stack = state.stack, .mask = state.mask};
  context.machine = {.pc = registers.pc.raw,
                     .flags = registers.flags,
                     .cs = abi::Sigcontext::kUserCode,
                     .ss = abi::Sigcontext::kUserData,
                     .error_code = state.last_fault.error_code,
                     .vector = state.last_fault.vector,
                     .old_mask = state.mask,
                     .fault_address = state.last_fault.address.raw,
                     .vector_state = vectors.raw};
  for (size_t i = 0; i < kFrameOrder.size(); i++) context.machine.general[i] = registers[kFrameOrder[i]];
  return context;
}

// The thread's state is then the one that a handler starts with.
void take_vectors(Thread& thread, VectorState::Frame& frame) {
  thread.cpu.vectors.enter_handler(frame);
  if (thread.machine.shm.settings().portable_cpu) {
    engine::make_portable(frame.bytes);
    frame.size = engine::kPortableStateSize;
    frame.features = x86::kPortableComponents;
  }
  const XsaveDescription description{XsaveDescription::kMagic, frame.size + 4, frame.features, frame.size};
  std::memcpy(&frame.bytes[XsaveDescription::kOffset], &description, sizeof description);
}

bool restore_vectors(Thread& thread, GuestAddr from) {
  VectorState& vectors = thread.cpu.vectors;
  if (from.raw == 0) {
    vectors.reset();
    return true;
  }
  const auto description = engine::read_guest<XsaveDescription>(from + XsaveDescription::kOffset);
  if (!description) return false;
  const bool portable = thread.machine.shm.settings().portable_cpu;
  const bool extended =
      description->magic == XsaveDescription::kMagic &&
      description->size >= VectorState::kLegacySize + VectorState::kHeaderSize &&
      description->size <= (portable ? engine::kPortableStateSize : vectors.max_frame_size()) &&
      engine::read_guest<uint32_t>(from + description->size) == XsaveDescription::kEndMagic;
  VectorState::Frame frame;
  if (extended) {
    frame.size = description->size;
    frame.features = description->features & (portable ? x86::kPortableComponents : UINT64_MAX);
    return from.raw % VectorState::kAlignment == 0 &&
           engine::read_guest(from, frame.bytes.data(), frame.size) && vectors.leave_handler(frame);
  }
  constexpr uint8_t kX87AndSse = 3;
  frame.size = VectorState::kLegacySize + 1;
  frame.features = kX87AndSse;
  frame.bytes[VectorState::kLegacySize] = std::byte{kX87AndSse};
  return engine::read_guest(from, frame.bytes.data(), VectorState::kLegacySize) &&
         vectors.leave_handler(frame);
}

}  // namespace

bool push_frame(Thread& thread, const siginfo_t& info, const abi::Sigaction& action) {
  x86::Registers& registers = thread.cpu.registers;
  SignalStack& stack = thread.signals.stack;
  uint64_t sp = registers[Reg::Rsp] - kRedZone;
  const bool switches = (action.flags & SA_ONSTACK) != 0 && stack.size != 0 && !is_running_on(stack, sp);
  const bool bounded = switches || is_running_on(stack, registers[Reg::Rsp]);
  if (switches) sp = stack.start + stack.size;
  VectorState::Frame state;
  take_vectors(thread, state);
  const GuestAddr vectors{align_down(sp - state.size - 4, VectorState::kAlignment)};
  const GuestAddr frame{align_down(vectors.raw - sizeof(abi::SignalFrame), 16) - 8};
  thread.machine.space.code_protection().pin({frame, {sp}});
  if ((action.flags & abi::kSaRestorer) == 0 || (bounded && !lies_in(stack, frame.raw)) ||
      !engine::write_guest(frame, abi::SignalFrame{action.restorer, context_of(thread, vectors), info}) ||
      !engine::write_guest(vectors, state.bytes.data(), state.size) ||
      !engine::write_guest(vectors + state.size, XsaveDescription::kEndMagic)) {
    thread.cpu.vectors.set_handler_keys();
    thread.cpu.vectors.leave_handler(state);
    return false;
  }
  thread.cpu.vectors.set_handler_keys();
  if ((stack.flags & SignalStack::kAutoDisarm) != 0) stack = {};

  registers.pc = {action.handler};
  registers[Reg::Rsp] = frame.raw;
  registers[Reg::Rdi] = static_cast<uint64_t>(info.si_signo);
  registers[Reg::Rsi] = frame.raw + offsetof(abi::SignalFrame, info);
  registers[Reg::Rdx] = frame.raw + offsetof(abi::SignalFrame, context);
  registers[Reg::Rax] = 0;
  registers.flags &= ~(x86::flag::kDirection | x86::flag::kTrap | x86::flag::kResume);
  return true;
}

abi::Ucontext take_context(Thread& thread, VectorState::Frame& vectors) {
  take_vectors(thread, vectors);
  // With AMX's tiles it fills `bytes`, and the kernel then loads only x87 and SSE.
  if (vectors.size < vectors.bytes.size()) x86::put(vectors.bytes, vectors.size, XsaveDescription::kEndMagic);
  return context_of(thread, {sys::word(vectors.bytes.data())});
}

std::optional<abi::Ucontext> read_frame(const Thread& thread) {
  return engine::read_guest<abi::Ucontext>({thread.cpu.registers[Reg::Rsp]});
}

bool pop_frame(Thread& thread, const abi::Ucontext& context) {
  if ((context.machine.cs | 3) != abi::Sigcontext::kUserCode) {
    thread.machine.refuse("sigreturn to another code segment", "skidless runs 64-bit code only");
    return false;
  }
  x86::Registers& registers = thread.cpu.registers;
  for (size_t i = 0; i < kFrameOrder.size(); i++) registers[kFrameOrder[i]] = context.machine.general[i];
  registers.pc = {context.machine.pc};
  registers.flags = (registers.flags & ~kRestoredFlags) | (context.machine.flags & kRestoredFlags);
  if (!restore_vectors(thread, {context.machine.vector_state})) return false;
  set_stack(thread, context.stack);
  return true;
}

long sys_sigaltstack(Thread& thread, const Syscall& call) {
  SignalStack old = thread.signals.stack;
  const bool in_use = is_running_on(old, thread.cpu.registers[Reg::Rsp]);
  old.flags =
      (old.flags & SignalStack::kAutoDisarm) | (old.size == 0 ? SS_DISABLE : 0) | (in_use ? SS_ONSTACK : 0);
  if (call.args[0] != 0) {
    const auto wanted = engine::read_guest<SignalStack>({call.args[0]});
    if (!wanted) return -EFAULT;
    if (const long error = set_stack(thread, *wanted); error < 0) return error;
  }
  return call.args[1] == 0 || engine::write_guest({call.args[1]}, old) ? 0 : -EFAULT;
}

}  // namespace skidless::guest
