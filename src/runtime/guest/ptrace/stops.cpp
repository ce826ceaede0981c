// A tracee's stops, and what it does with signals.
#include <sys/ptrace.h>

#include "runtime/engine/data_address.h"
#include "runtime/guest/host_kernel.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/debug_registers.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/signals/catcher.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/signals/settings.h"

namespace skidless::guest {
namespace {

void describe_signals(Thread& thread, TraceStop& stop) {
  stop.mask = thread.signals.mask;
  stop.blocked = thread.signals.blocked();
  stop.caught_for_runtime = stop.ignored = {};
  const Lock lock(thread.machine.mutex);
  for (int signal = 1; signal <= abi::kLastSignal; signal++) {
    const std::optional<abi::Sigaction>& action = (*thread.actions)[signal];
    if (!action || action->has_handler()) continue;
    stop.caught_for_runtime = stop.caught_for_runtime | abi::SigSet::of({signal});
    if (action->handler == abi::Sigaction::kIgnore) stop.ignored = stop.ignored | abi::SigSet::of({signal});
  }
}

void restart_syscall(Thread& thread, const abi::Sigaction* handler) {
  x86::Registers& registers = thread.cpu.registers;
  const TraceStop& stop = thread.tracee.stop;
  uint64_t& rax = registers[x86::Reg::Rax];
  const auto code = static_cast<long>(rax);
  if (static_cast<int>(stop.syscall) == -1 || !is_restart_code(code)) return;
  if (handler != nullptr && code != kRestartNoIntr &&
      (code != kRestartSys || (handler->flags & SA_RESTART) == 0)) {
    rax = static_cast<uint64_t>(-EINTR);
    return;
  }
  const uint64_t resumption = stop.is_i386 ? 0 : SYS_restart_syscall;
  rax = code == kRestartBlock ? resumption : stop.syscall;
  registers.pc = registers.pc - 2;
}

// A SIGCONT that has come since the signal did cancels the stop.
void stop_process(Thread& thread, const siginfo_t& info) {
  abi::SigSet pending;
  thread.syscall(SYS_rt_sigpending, &pending, sizeof pending);
  if (!pending.has(SIGCONT) && !thread.tracee.notices.has_signal(SIGCONT))
    queue_to_self(thread, Notice{Notice::Kind::Injected}.put_in(info));
}

void keep_pending(Thread& thread, const siginfo_t& info) {
  if (kFaultSignals.has(info.si_signo)) return thread.tracee.notices.add({.info = info});
  // The kernel's mask must block it first.
  const auto alone = abi::SigSet::of({info.si_signo});
  thread.syscall(SYS_rt_sigprocmask, SIG_BLOCK, &alone, nullptr, sizeof alone);
  thread.tracee.has_news = true;
  queue_to_self(thread, info);
}

void act_on_signal(Thread& thread, const siginfo_t& info, bool is_forced) {
  const int signal = info.si_signo;
  if (thread.signals.blocked().has(signal)) return keep_pending(thread, info);
  const abi::Sigaction action = action_for(thread, signal);
  if (action.has_handler()) {
    restart_syscall(thread, &action);
    if (!enter_handler(thread, info, action)) return raise_for_bad_frame(thread, signal);
    thread.tracee.has_news = true;
    if (thread.tracee.controls().steps()) trap_to_tracer(thread, TraceStop::Kind::Trap, SIGTRAP);
    return;
  }
  // The kernel spares the first process of a pid namespace.
  const bool is_spared = thread.process->pid == 1 && !is_forced && !abi::kUnblockable.has(signal);
  if (action.handler == abi::Sigaction::kIgnore || abi::kIgnoredByDefault.has(signal) || is_spared) return;
  if (abi::kStopSignals.has(signal)) return stop_process(thread, info);
  die_by_signal(thread, info);
}

void stop_for_notice(Thread& thread, const NoticeQueue::Item& item) {
  const int signal = item.info.si_signo;
  if (item.kind != Notice::Kind::Signal) {
    const int event = item.kind == Notice::Kind::EventStop ? PTRACE_EVENT_STOP : 0;
    stop_for_tracer(thread, TraceStop::Kind::Group, item.info, event << 8 | signal);
  } else if (thread.signals.blocked().has(signal)) {
    keep_pending(thread, item.info);
  } else if (stop_for_tracer(thread, TraceStop::Kind::Signal, item.info, signal) != 0) {
    act_on_signal(thread, siginfo_t(thread.tracee.stop.info), item.is_forced);
  }
}

void start_stepping(Thread& thread) {
  x86::Registers& registers = thread.cpu.registers;
  if (!thread.tracee.controls().steps() || (registers.flags & x86::flag::kTrap) != 0) return;
  registers.flags |= x86::flag::kTrap;
  // What popf leaves there is the guest's own.
  const auto next = engine::decode_at(registers.pc);
  thread.tracee.forces_trap_flag = !next || (next->instruction.mnemonic != ZYDIS_MNEMONIC_POPFQ &&
                                             next->instruction.mnemonic != ZYDIS_MNEMONIC_POPF);
}

}  // namespace

int stop_for_tracer(Thread& thread, TraceStop::Kind kind, const siginfo_t& info, int code, uint64_t message) {
  Tracee& tracee = thread.tracee;
  TraceStop& stop = tracee.stop;
  for (Tool* tool : thread.machine.tools) tool->stopping_for_tracer(thread);
  // The kernel would reset the action of a trap that is blocked.
  thread.syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &kFaultSignals, nullptr, sizeof kFaultSignals);
  // Its tracer writes to it with no notice.
  thread.machine.space.code_protection().give_up();
  describe_signals(thread, stop);
  const DebugRegisters debug = stop.debug;
  stop.slot = thread.cpu.slot_index();
  stop.kind = kind;
  stop.code = code;
  stop.info = info;
  stop.message = message;
  stop.phase = TraceStop::Phase::Stopping;
  tracee.notices.drop_interrupts();
  skidless_ptrace_stop(thread.cpu.vectors.area().data(), thread.machine.host_cpu.xsave_mask);

  const bool was_resumed = std::exchange(stop.phase, TraceStop::Phase::Running) == TraceStop::Phase::Resumed;
  const bool was_alone = tracee.has_trapped_alone.exchange(false);
  if (!was_resumed) {
    stop.controls = {};
    // A tracer that has heard of a signal takes it along when it dies.
    stop.injected = was_alone && kind == TraceStop::Kind::Signal ? info.si_signo : 0;
  }
  if (std::exchange(stop.mask_is_new, false)) {
    thread.signals.mask = stop.mask;
    thread.signals.waiting_mask.reset();
    tracee.has_news = true;
  }
  if (stop.debug.control != debug.control || stop.debug.addresses != debug.addresses)
    watch_debug_registers(thread);
  return stop.injected;
}

int trap_to_tracer(Thread& thread, TraceStop::Kind kind, int code, uint64_t message) {
  siginfo_t info{};
  info.si_signo = SIGTRAP;
  info.si_code = code;
  info.si_pid = thread.tid;
  info.si_uid = static_cast<uid_t>(sys::call(SYS_getuid));
  return stop_for_tracer(thread, kind, info, code, message);
}

bool take_notice(Thread& thread, const siginfo_t& info, ucontext_t& context) {
  Tracee& tracee = thread.tracee;
  std::optional<Notice> notice = Notice::in(info);
  if (!notice && info.si_signo == SIGBUS && is_own_timer(info)) notice = {Notice::Kind::Wake};
  if (notice && notice->kind == Notice::Kind::Injected) notice.reset();
  // Without a notice, the tracer has gone, and the thread has yet to find out.
  if (!notice && !tracee.is_traced()) return false;
  const Notice::Kind kind = notice ? notice->kind : Notice::Kind::Signal;
  if (kind == Notice::Kind::Attached || kind == Notice::Kind::Seized) {
    tracee.controls() = {.is_traced = true,
                         .is_seized = kind == Notice::Kind::Seized,
                         .options = static_cast<uint32_t>(info.si_int)};
  } else if (kind != Notice::Kind::Wake) {
    tracee.notices.add({kind, notice ? notice->taken_from(info) : info});
  }
  if (notice && notice->restart != 0) tracee.restart_code = notice->restart_code();
  if (const auto number = HostKernel::direct_call_in(context)) tracee.stop.syscall = *number;
  tracee.has_news = true;
  thread.signals.holding |= SignalState::kHoldsNotice;
  return true;
}

void force_traced_signal(Thread& thread, const siginfo_t& info) {
  SignalState& state = thread.signals;
  abi::Sigaction action = action_for(thread, info.si_signo);
  if (state.blocked().has(info.si_signo) || action.handler == abi::Sigaction::kIgnore) {
    action.handler = abi::Sigaction::kDefault;
    abi::Sigaction old;
    exchange_action(thread, info.si_signo, &action, old);
    state.mask = state.mask.without(abi::SigSet::of({info.si_signo}));
    state.waiting_mask.reset();
  }
  thread.tracee.notices.add({.info = info, .is_forced = true});
  thread.tracee.has_news = true;
  thread.cpu.interrupt();
}

void stop_stepping(Thread& thread) {
  if (std::exchange(thread.tracee.forces_trap_flag, false)) thread.cpu.registers.flags &= ~x86::flag::kTrap;
}

void take_restart_code(Thread& thread) {
  uint64_t& rax = thread.cpu.registers[x86::Reg::Rax];
  const long code = thread.tracee.restart_code.exchange(0);
  if (code != 0 && static_cast<int>(thread.tracee.stop.syscall) != -1 && static_cast<long>(rax) == -EINTR)
    rax = static_cast<uint64_t>(code);
}

void return_to_guest(Thread& thread) {
  Tracee& tracee = thread.tracee;
  SignalState& state = thread.signals;
  stop_stepping(thread);
  take_restart_code(thread);
  // A code that the tracer has put in %rax by itself is only a result.
  bool was_signalled = false;
  while (true) {
    was_signalled |= tracee.has_news;
    state.holding &= ~SignalState::kHoldsNotice;
    if (state.holds_signal()) {
      deliver_held_signal(thread);
    } else if (const auto item = tracee.notices.take(state.blocked())) {
      stop_for_notice(thread, *item);
    } else if (state.waiting_mask) {
      state.waiting_mask.reset();
    } else if (tracee.has_news.exchange(false)) {
      if (!mirror_mask(thread)) tracee.has_news = true;
    } else {
      break;
    }
  }
  if (was_signalled) restart_syscall(thread, nullptr);
  tracee.stop.syscall = UINT64_MAX;
  if ((thread.cpu.registers.flags & x86::flag::kResume) != 0)
    tracee.resumed_at = {thread.cpu.retired(), thread.cpu.registers.pc};
  start_stepping(thread);
}

void give_notices_to_kernel(Thread& thread, bool keeps_runtime) {
  NoticeQueue& notices = thread.tracee.notices;
  std::vector<NoticeQueue::Item> items;
  while (const auto item = notices.take({})) items.push_back(*item);
  for (const auto& [kind, info, is_forced] : items) {
    if (kind == Notice::Kind::Signal && info.si_signo != SIGSTOP) {
      queue_to_self(thread, info);
    } else if (keeps_runtime) {
      queue_to_self(thread, Notice{kind, static_cast<uint8_t>(info.si_signo)}.put_in(info));
    }
  }
}

void begin_tracee(Thread& child) {
  Tracee& tracee = child.tracee;
  TraceStop& stop = tracee.stop;
  stop.controls.is_traced = false;
  stop.controls.mode = TraceControls::Mode::Continue;
  stop.debug = {};
  stop.clone_event = 0;
  tracee.notices.clear();
  tracee.has_news = false;
  child.signals.holding = 0;
  child.cpu.show_owner(&child);
}

}  // namespace skidless::guest
