// A system call of a traced thread, with the kernel's stops in the kernel's order.
#include <sys/ptrace.h>

#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/ptrace/wake_timer.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/signals/settings.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

constexpr long kFirstPatienceNs = 50'000;
constexpr long kLongestPatienceNs = 100'000'000;

int event_code(int event) { return event << 8 | SIGTRAP; }

void stop_at_syscall(Thread& thread, TraceStop::Kind kind) {
  const int code = SIGTRAP | (thread.tracee.controls().has(PTRACE_O_TRACESYSGOOD) ? 0x80 : 0);
  const int injected = trap_to_tracer(thread, kind, code, kind == TraceStop::Kind::Entry ? 1 : 2);
  if (injected == 0) return;
  siginfo_t info{};
  info.si_signo = injected;
  info.si_code = SI_KERNEL;
  queue_to_self(thread, info);
}

// The kernel sets such a call's mask before it looks for signals, so it gets them back. It has them blocked.
bool leave_signals_to_mask(Thread& thread) {
  NoticeQueue& notices = thread.tracee.notices;
  while (const auto item = notices.take(thread.signals.blocked())) {
    const int signal = item->info.si_signo;
    if (item->kind != Notice::Kind::Signal || kFaultSignals.has(signal) || signal == SIGSTOP) {
      notices.add(*item);
      return false;
    }
    queue_to_self(thread, item->info);
  }
  return true;
}

// The tracer has seen the call begin, so a signal that has come since then cannot go first. The kernel would
// run the call, and end it only if it waits.
std::optional<long> attempt_traced_call(Thread& thread, const Syscall& call, const Entrance& entrance,
                                        long patience) {
  Tracee& tracee = thread.tracee;
  thread.signals.holding &= ~SignalState::kHoldsNotice;
  if (thread.signals.holds_signal() ||
      (is_clone(call.number) && tracee.notices.has_any(thread.signals.blocked()))) {
    tracee.restart_code = kRestartNoIntr;
    tracee.has_news = true;
    return -EINTR;
  }
  if (!tracee.notices.has_any(thread.signals.blocked())) {
    if (tracee.has_news && !mirror_mask(thread)) return kNotStarted;
    return dispatch_allowed(thread, call, entrance);
  }
  if (mask_argument(call).address.raw != 0)
    return leave_signals_to_mask(thread) ? dispatch_allowed(thread, call, entrance) : kRestartNoHand;
  if (!may_wait(call)) return dispatch_allowed(thread, call, entrance);
  const WakeTimer timer(thread.tid, patience);
  return timer.is_armed() ? dispatch_allowed(thread, call, entrance) : kRestartSys;
}

void run_traced_call(Thread& thread, const Syscall& call, const Entrance& entrance) {
  TraceStop& stop = thread.tracee.stop;
  // The runtime frees the thread before the kernel's own stop.
  if (call.number == SYS_exit && !entrance.is_i386 && stop.controls.has(PTRACE_O_TRACEEXIT))
    trap_to_tracer(thread, TraceStop::Kind::Trap, event_code(PTRACE_EVENT_EXIT), (call.args[0] & 0xff) << 8);
  std::optional<long> result = kNotStarted;
  for (long patience = kFirstPatienceNs; result == kNotStarted;
       patience = std::min(2 * patience, kLongestPatienceNs)) {
    thread.tracee.restart_code = 0;
    result = attempt_traced_call(thread, call, entrance, patience);
  }
  if (const int event = std::exchange(stop.clone_event, 0); event != 0)
    trap_to_tracer(thread, TraceStop::Kind::Trap, event_code(event), stop.message);
  if (result) {
    thread.cpu.registers[x86::Reg::Rax] = static_cast<uint64_t>(*result);
  } else {
    stop.syscall = UINT64_MAX;  // as sigreturn does
  }
  take_restart_code(thread);
}

Syscall call_as_changed(const Thread& thread, const Entrance& entrance) {
  return syscall_in(thread.cpu.registers, thread.tracee.stop.syscall, entrance);
}

// Returns whether the call goes ahead.
bool pass_seccomp(Thread& thread, Syscall& call, const Entrance& entrance) {
  uint64_t& rax = thread.cpu.registers[x86::Reg::Rax];
  SeccompVerdict verdict = apply_seccomp(thread, call, entrance.is_i386);
  if (verdict.for_tracer && thread.tracee.controls().has(PTRACE_O_TRACESECCOMP)) {
    trap_to_tracer(thread, TraceStop::Kind::Seccomp, event_code(PTRACE_EVENT_SECCOMP), *verdict.for_tracer);
    call = call_as_changed(thread, entrance);
    if (call.number < 0) return false;
    verdict = apply_seccomp(thread, call, entrance.is_i386);
    if (verdict.for_tracer) return true;
  }
  if (!verdict.allowed)
    rax = verdict.result ? static_cast<uint64_t>(*verdict.result) : thread.tracee.stop.syscall;
  return verdict.allowed;
}

void leave_traced_call(Thread& thread) {
  const TraceControls& controls = thread.tracee.controls();
  if (controls.steps() && !controls.emulates()) {
    siginfo_t info{};
    info.si_signo = SIGTRAP;
    info.si_code = TRAP_BRKPT;
    info.si_addr = reinterpret_cast<void*>(thread.cpu.registers.pc.raw);
    force_traced_signal(thread, info);
  } else if (controls.is_traced && controls.mode == TraceControls::Mode::Syscall) {
    stop_at_syscall(thread, TraceStop::Kind::Exit);
  }
  return_to_guest(thread);
}

}  // namespace

void perform_traced_syscall(Thread& thread, Syscall call, const Entrance& entrance) {
  const TraceControls& controls = thread.tracee.controls();
  stop_stepping(thread);
  thread.cpu.registers[x86::Reg::Rax] = static_cast<uint64_t>(-ENOSYS);
  const bool is_emulated = controls.emulates();
  if (is_emulated || controls.mode == TraceControls::Mode::Syscall) {
    stop_at_syscall(thread, TraceStop::Kind::Entry);
    call = call_as_changed(thread, entrance);
  }
  if (!is_emulated && pass_seccomp(thread, call, entrance) && call.number != -1)
    run_traced_call(thread, call, entrance);
  if (!thread.exit_status) leave_traced_call(thread);
}

void finish_traced_exec(Thread& thread, int former_tid) {
  uint64_t& rax = thread.cpu.registers[x86::Reg::Rax];
  thread.tracee.stop.syscall = SYS_execve;
  if (thread.tracee.controls().has(PTRACE_O_TRACEEXEC)) {
    rax = static_cast<uint64_t>(-ENOSYS);
    trap_to_tracer(thread, TraceStop::Kind::Trap, event_code(PTRACE_EVENT_EXEC), former_tid);
    rax = 0;
  }
  leave_traced_call(thread);
}

}  // namespace skidless::guest
