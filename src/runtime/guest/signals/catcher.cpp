#include "runtime/guest/signals/catcher.h"

#include <fmt/format.h>

#include "base/fatal.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/core_dump.h"
#include "runtime/guest/host_kernel.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/ptrace/tracer.h"

namespace skidless::guest {

extern "C" {
void skidless_signal_entry();
void skidless_signal_return();
// Returns whether the handler must return without rt_sigreturn, which would spoil restart_syscall.
bool skidless_catch_signal(int signal, siginfo_t* info, ucontext_t* context);
// All host threads have the same.
[[gnu::visibility("hidden")]] uint64_t skidless_runtime_fs = 0;
}

namespace {

[[noreturn]] void crash(const Thread& thread, const siginfo_t& info, const ucontext_t& context) {
  std::array<char, 200> text{};
  const auto written = fmt::format_to_n(
      text.data(), text.size(),
      "signal {} in the runtime at {:#x}, for address {}, after guest pc {:#x} and {} instructions",
      info.si_signo, context.uc_mcontext.gregs[REG_RIP], info.si_addr, thread.cpu.registers.pc.raw,
      thread.cpu.retired().raw);
  internal_error({text.data(), written.out});
}

void block_on_return(ucontext_t& context, abi::SigSet signals) {
  context.uc_sigmask.__val[0] |= signals.bits;
}

void interrupt_for_signal(Thread& thread, ucontext_t& context) {
  block_on_return(context, abi::SigSet::all().without(kFaultSignals));
  thread.cpu.interrupt_from_handler(context);
  HostKernel::cancel_call(context);
}

}  // namespace

bool is_exception(const siginfo_t& info, uint64_t rip, uint64_t rcx) {
  if (!kFaultSignals.has(info.si_signo) || info.si_code <= 0 || Notice::in(info)) return false;
  if (info.si_signo == SIGTRAP && info.si_code == abi::kTrapPerf) return false;
  if (info.si_signo == SIGBUS && info.si_code == BUS_MCEERR_AO) return false;
  // A thread can queue any siginfo to itself. That arrives as a system call returns.
  return rcx != rip;
}

bool skidless_catch_signal(int signal, siginfo_t* info, ucontext_t* context) {
  Thread& thread = **static_cast<Thread**>(context->uc_stack.ss_sp);
  const greg_t* saved = context->uc_mcontext.gregs;
  const bool is_at_stop = sys::word(saved[REG_RIP]) == sys::word(skidless_ptrace_stopped);
  if (is_at_stop && signal == SIGTRAP && info->si_code == SI_KERNEL) {
    thread.tracee.has_trapped_alone = true;
    return false;
  }
  if (!is_at_stop && is_exception(*info, saved[REG_RIP], saved[REG_RCX])) {
    if (thread.cpu.take_fault(*info, *context)) return false;
    crash(thread, *info, *context);
  }
  if (thread.cpu_timer.catches(*info, *context, thread.cpu, thread.machine.space.cache())) return false;
  if (take_forwarded_stop(*info)) return false;
  if (take_notice(thread, *info, *context)) {
    interrupt_for_signal(thread, *context);
    return true;
  }
  SignalState& state = thread.signals;
  if (kFaultSignals.has(signal) && (state.holds_signal() || state.blocked().has(signal))) {
    // Someone has sent a signal that we leave open for faults. It can wait in the kernel after all, where
    // another thread may take what kill has sent.
    block_on_return(*context, abi::SigSet::of({signal}));
    const long tid = sys::call(SYS_gettid);
    info->si_code == SI_USER ? sys::call(SYS_rt_sigqueueinfo, tid, signal, info)
                             : sys::call(SYS_rt_tgsigqueueinfo, sys::call(SYS_getpid), tid, signal, info);
    return false;
  }
  state.held = *info;
  state.holding |= SignalState::kHoldsSignal;
  interrupt_for_signal(thread, *context);
  return false;
}

void hand_signals_to(Thread& thread, std::span<std::byte, kSignalStackSize> stack) {
  *reinterpret_cast<Thread**>(stack.data()) = &thread;
}

void catch_signals_for(Thread& thread, std::span<std::byte, kSignalStackSize> stack) {
  skidless_runtime_fs = sys::word(__builtin_thread_pointer());
  hand_signals_to(thread, stack);
  const abi::SignalStack own{.start = sys::word(stack.data()), .flags = 0, .size = stack.size()};
  if (sys::call(SYS_sigaltstack, &own, nullptr) < 0) internal_error("cannot set the signal stack");
}

bool is_caught_to_die(const Thread& thread, int signal) {
  constexpr auto kSpared = abi::kIgnoredByDefault | abi::kStopSignals | abi::kUnblockable;
  const bool is_wanted =
      thread.machine.catches_fatal_signals || (thread.process->may_dump_core && kCoreSignals.has(signal));
  // The kernel spares the first process of a pid namespace.
  return kFaultSignals.has(signal) || (is_wanted && !kSpared.has(signal) && thread.process->pid != 1);
}

abi::Sigaction host_action(const Thread& thread, int signal, const abi::Sigaction& action) {
  const bool ends_process = action.handler == abi::Sigaction::kDefault && is_caught_to_die(thread, signal);
  if (!action.has_handler() && !kFaultSignals.has(signal) && !ends_process) return action;
  const uint64_t kept =
      action.has_handler() ? action.flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT) : SA_RESTART;
  return {.handler = sys::word(&skidless_signal_entry),
          .flags = kept | SA_SIGINFO | SA_ONSTACK | abi::kSaRestorer,
          .restorer = sys::word(&skidless_signal_return),
          .mask = abi::SigSet::all()};
}

}  // namespace skidless::guest
