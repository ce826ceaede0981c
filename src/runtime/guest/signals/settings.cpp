#include "runtime/guest/signals/settings.h"

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/core_dump.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/guest/signals/catcher.h"

namespace skidless::guest {
namespace {

using abi::Sigaction;
using abi::SigSet;

bool set_host_mask(Thread& thread, SigSet mask) {
  return thread.perform({SYS_rt_sigprocmask, {SIG_SETMASK, sys::word(&mask), 0, sizeof mask}}) != kNotStarted;
}

long set_host_action(Thread& thread, int signal, const Sigaction* action, Sigaction* old) {
  return thread.syscall(SYS_rt_sigaction, signal, action, old, sizeof(SigSet));
}

}  // namespace

void adopt_signal_settings(Thread& thread, std::optional<SigSet> mask) {
  if (!mask) thread.syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask.emplace(), sizeof(SigSet));
  thread.signals.mask = *mask;
  for (const int signal : kFaultSignalList) {
    const Sigaction catcher = host_action(thread, signal, {});
    set_host_action(thread, signal, &catcher, &(*thread.actions)[signal].emplace());
  }
  mirror_mask(thread);
}

void catch_fatal_signals(Thread& thread) {
  const bool catches_all = thread.machine.catches_fatal_signals;
  if (!catches_all && !thread.process->may_dump_core) return;
  for (int signal = 1; signal <= abi::kLastSignal; signal++) {
    if (!catches_all && !kCoreSignals.has(signal)) continue;
    if (kFaultSignals.has(signal) || abi::kUnblockable.has(signal)) continue;
    const Sigaction action = action_for(thread, signal);
    if (action.handler != Sigaction::kDefault) continue;
    const Sigaction catcher = host_action(thread, signal, action);
    set_host_action(thread, signal, &catcher, nullptr);
  }
}

bool expose_signal_settings(Thread& thread, bool keeps_runtime) {
  if (thread.machine.is_scheduled_by_kernel) {
    if (!block_all_signals(thread)) return false;
    give_notices_to_kernel(thread, keeps_runtime);
  }
  if (!(thread.machine.is_scheduled_by_kernel && keeps_runtime) &&
      !set_host_mask(thread, thread.signals.mask))
    return false;
  for (const int signal : kFaultSignalList) {
    const Sigaction action = action_for(thread, signal);
    if (action.handler == Sigaction::kIgnore) set_host_action(thread, signal, &action, nullptr);
  }
  return true;
}

void catch_faults(Thread& thread) {
  for (const int signal : kFaultSignalList) {
    const Sigaction catcher = host_action(thread, signal, action_for(thread, signal));
    set_host_action(thread, signal, &catcher, nullptr);
  }
  mirror_mask(thread);
}

bool mirror_mask(Thread& thread) { return set_host_mask(thread, thread.signals.mask.without(kFaultSignals)); }

bool block_all_signals(Thread& thread) {
  // A signal that is let in just before the call is seen by the call. None is let in after it.
  return set_host_mask(thread, SigSet::all());
}

Sigaction action_for(Thread& thread, int signal) {
  Sigaction action;
  exchange_action(thread, signal, nullptr, action);
  return action;
}

long exchange_action(Thread& thread, int signal, const Sigaction* wanted, Sigaction& old) {
  const Lock lock(thread.machine.mutex);
  std::optional<Sigaction>& known = (*thread.actions)[signal];
  if (wanted != nullptr || !known) {
    const Sigaction mirrored = wanted != nullptr ? host_action(thread, signal, *wanted) : Sigaction{};
    if (const long error = set_host_action(thread, signal, wanted != nullptr ? &mirrored : nullptr, &old);
        error < 0) {
      return error;
    }
  }
  if (known) old = *known;
  known = wanted != nullptr ? *wanted : old;
  return 0;
}

long sys_sigaction(Thread& thread, const Syscall& call) {
  const auto signal = static_cast<int>(call.args[0]);
  if (call.args[3] != sizeof(SigSet)) return -EINVAL;
  std::optional<Sigaction> wanted;
  if (call.args[1] != 0) {
    wanted = engine::read_guest<Sigaction>({call.args[1]});
    if (!wanted) return -EFAULT;
    wanted->flags &= abi::kKnownSaFlags;
    wanted->mask = wanted->mask.without(abi::kUnblockable);
  }
  if (signal < 1 || signal > abi::kLastSignal) return -EINVAL;
  // A signal that is already here is owed to the old action.
  if (thread.signals.holding != 0) return kNotStarted;
  Sigaction old;
  if (const long error = exchange_action(thread, signal, wanted ? &*wanted : nullptr, old); error < 0)
    return error;
  return call.args[2] == 0 || engine::write_guest({call.args[2]}, old) ? 0 : -EFAULT;
}

long sys_sigprocmask(Thread& thread, const Syscall& call) {
  if (call.args[3] != sizeof(SigSet)) return -EINVAL;
  SigSet& mask = thread.signals.mask;
  const SigSet old = mask;
  if (call.args[1] != 0) {
    const auto given = engine::read_guest<SigSet>({call.args[1]});
    if (!given) return -EFAULT;
    const SigSet set = given->without(abi::kUnblockable);
    switch (static_cast<int>(call.args[0])) {
      case SIG_BLOCK: mask = old | set; break;
      case SIG_UNBLOCK: mask = old.without(set); break;
      case SIG_SETMASK: mask = set; break;
      default: return -EINVAL;
    }
    if (mask != old && !mirror_mask(thread)) {
      mask = old;
      return kNotStarted;
    }
  }
  return call.args[2] == 0 || engine::write_guest({call.args[2]}, old) ? 0 : -EFAULT;
}

long wait_with_mask(Thread& thread, const Syscall& call, GuestAddr mask) {
  SignalState& state = thread.signals;
  if (const auto given = engine::read_guest<SigSet>(mask)) {
    state.waiting_mask = given->without(abi::kUnblockable);
  }
  const long result = thread.perform(call);
  // Otherwise the kernel has put the old mask back before it let a signal in.
  const bool ended_by_signal =
      state.holding != 0 && result != kNotStarted &&
      (result == -EINTR || (state.holds_signal() && state.mask.has(state.held.si_signo)));
  if (!ended_by_signal) state.waiting_mask.reset();
  return result;
}

}  // namespace skidless::guest
