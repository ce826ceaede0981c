#include "runtime/guest/signals/delivery.h"

#include "runtime/guest/core_dump.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/signals/catcher.h"
#include "runtime/guest/signals/settings.h"

namespace skidless::guest {
namespace {

using abi::Sigaction;
using abi::SigSet;

siginfo_t kernel_segv() {
  siginfo_t info{};
  info.si_signo = SIGSEGV;
  info.si_code = SI_KERNEL;
  return info;
}

// Returns if no instruction raises that signal.
void raise_exception(int signal) {
  constexpr uint64_t kNonCanonical = uint64_t{1} << 63;
  switch (signal) {
    case SIGSEGV: asm volatile("hlt"); break;
    case SIGBUS: asm volatile("movb (%%rsp, %0), %%al" : : "r"(kNonCanonical) : "rax"); break;
    case SIGILL: asm volatile("ud2"); break;
    case SIGFPE: asm volatile("divb %b0" : : "q"(0) : "rax"); break;
    case SIGTRAP: asm volatile("int3"); break;
    default: break;
  }
}

bool enter_handler_now(Thread& thread, const siginfo_t& info) {
  const Sigaction action = action_for(thread, info.si_signo);
  if (!action.has_handler() || thread.signals.blocked().has(info.si_signo)) die_by_signal(thread, info);
  return enter_handler(thread, info, action);
}

}  // namespace

void queue_to_self(Thread& thread, const siginfo_t& info) {
  thread.syscall(SYS_rt_tgsigqueueinfo, thread.process->pid, thread.tid, info.si_signo, &info);
}

bool enter_handler(Thread& thread, siginfo_t info, Sigaction action) {
  for (Tool* tool : thread.machine.tools) tool->signal_due(thread, info);
  if ((action.flags & SA_RESETHAND) != 0) {
    Sigaction reset = action;
    reset.handler = Sigaction::kDefault;
    Sigaction old;
    exchange_action(thread, info.si_signo, &reset, old);
  }
  if (!abort_critical_section(thread) || !push_frame(thread, info, action)) return false;
  SignalState& state = thread.signals;
  state.mask = state.blocked() | action.mask;
  if ((action.flags & SA_NODEFER) == 0) state.mask = state.mask | SigSet::of({info.si_signo});
  state.waiting_mask.reset();
  return true;
}

void raise_for_bad_frame(Thread& thread, int signal) {
  if (signal != SIGSEGV && thread.tracee.is_traced()) return force_traced_signal(thread, kernel_segv());
  if (signal == SIGSEGV || !enter_handler_now(thread, kernel_segv())) die_by_signal(thread, kernel_segv());
}

void deliver_held_signal(Thread& thread) {
  SignalState& state = thread.signals;
  const siginfo_t info = state.held;
  const int signal = info.si_signo;
  for (Tool* tool : thread.machine.tools) tool->signal_taken(thread, info);
  const Sigaction action = action_for(thread, signal);
  if (state.blocked().has(signal) ||
      (action.handler == Sigaction::kDefault && !is_caught_to_die(thread, signal))) {
    // The mask or the action has changed since the signal was caught. The kernel knows what to do.
    queue_to_self(thread, info);
  } else if (action.handler == Sigaction::kDefault) {
    // The first process of a pid namespace dies of a fault, but not of a signal that is sent.
    if (thread.process->pid != 1) die_by_signal(thread, info);
  } else if (action.has_handler() && !enter_handler(thread, info, action)) {
    raise_for_bad_frame(thread, signal);
  }
  state.waiting_mask.reset();
  state.holding &= ~SignalState::kHoldsSignal;
  mirror_mask(thread);
}

void deliver_fault(Thread& thread, const x86::Fault& fault) {
  x86::Fault& last = thread.signals.last_fault;
  last.vector = fault.vector;
  last.error_code = fault.error_code;
  if (fault.vector == x86::exception::kPageFault) last.address = fault.address;
  // The CPU sets this in the flags that it saves for an instruction that is to run again.
  const bool retries = fault.signal != SIGTRAP && fault.vector != x86::exception::kOverflow;
  if (retries) thread.cpu.registers.flags |= x86::flag::kResume;

  siginfo_t info{};
  info.si_signo = fault.signal;
  info.si_code = fault.code;
  info.si_addr = reinterpret_cast<void*>(fault.address.raw);
  if (fault.signal == SIGSEGV && fault.code == SEGV_PKUERR) info.si_pkey = fault.protection_key;
  force_signal(thread, info);
}

void force_signal(Thread& thread, const siginfo_t& info) {
  if (thread.tracee.is_traced()) return force_traced_signal(thread, info);
  if (!enter_handler_now(thread, info)) raise_for_bad_frame(thread, info.si_signo);
  mirror_mask(thread);
}

void die_by_signal(Thread& thread, const siginfo_t& info) {
  thread.ending = {.signal = info.si_signo};
  // The first process of a pid namespace would go on.
  const bool dumps =
      thread.process->may_dump_core && kCoreSignals.has(info.si_signo) && thread.process->pid != 1;
  if (dumps) gather_threads_for_dump(thread);
  prepare_process_end(thread);
  const Sigaction fatal;
  const SigSet others = SigSet::all().without(SigSet::of({info.si_signo}));
  thread.syscall(SYS_rt_sigaction, info.si_signo, &fatal, nullptr, sizeof(SigSet));
  const siginfo_t marked = Notice{Notice::Kind::Injected}.put_in(info);
  if (dumps) dump_core(thread, marked);
  thread.syscall(SYS_rt_sigprocmask, SIG_SETMASK, &others, nullptr, sizeof(SigSet));
  queue_to_self(thread, marked);
  // The first process of a pid namespace cannot signal itself to death, but it does die of a fault.
  raise_exception(info.si_signo);
  thread.syscall(SYS_exit_group, 128 + info.si_signo);
  __builtin_unreachable();
}

long sys_sigreturn(Thread& thread) {
  const auto context = read_frame(thread);
  if (context) {
    const SigSet before = std::exchange(thread.signals.mask, context->mask.without(abi::kUnblockable));
    if (thread.signals.mask != before && !mirror_mask(thread)) {
      thread.signals.mask = before;
      return kNotStarted;
    }
  }
  if (!context || !pop_frame(thread, *context)) force_signal(thread, kernel_segv());
  return 0;
}

}  // namespace skidless::guest
