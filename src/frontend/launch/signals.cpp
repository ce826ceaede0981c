#include "frontend/launch/signals.h"

#include <unistd.h>

#include "base/sys.h"

namespace skidless::launch {
namespace {

using KernelAction = std::array<uint64_t, 4>;
constexpr KernelAction kDefaultAction{};

KernelAction exchange_action(int signal, const KernelAction& action) {
  KernelAction old{};
  sys::call(SYS_rt_sigaction, signal, &action, &old, sizeof(SignalSet));
  return old;
}

SignalSet change_mask(int how, SignalSet signals) {
  SignalSet old = 0;
  sys::call(SYS_rt_sigprocmask, how, &signals, &old, sizeof signals);
  return old;
}

std::optional<siginfo_t> take_signal(SignalSet wanted, const timespec* patience) {
  siginfo_t info{};
  if (sys::call(SYS_rt_sigtimedwait, &wanted, &info, patience, sizeof wanted) < 0) return std::nullopt;
  return info;
}

}  // namespace

CallerSignals CallerSignals::take_over() {
  CallerSignals caller;
  caller.mask_ = change_mask(SIG_SETMASK, kAllSignals);
  // While SIGCHLD is ignored, the kernel throws a child's status away.
  caller.child_action_ = exchange_action(SIGCHLD, kDefaultAction);
  return caller;
}

void CallerSignals::restore() const {
  exchange_action(SIGCHLD, child_action_);
  change_mask(SIG_SETMASK, mask_);
}

void block_all_signals() { change_mask(SIG_SETMASK, kAllSignals); }

siginfo_t await_signal() {
  // SIGSTOP cuts the wait short.
  for (;;) {
    if (const auto info = take_signal(kAllSignals, nullptr)) return *info;
  }
}

std::optional<siginfo_t> take_pending_signal(SignalSet wanted) {
  const timespec none{};
  return take_signal(wanted, &none);
}

void take_default_action(int signal) {
  const KernelAction action = exchange_action(signal, kDefaultAction);
  kill(getpid(), signal);
  change_mask(SIG_SETMASK, change_mask(SIG_UNBLOCK, only(signal)));
  exchange_action(signal, action);
}

}  // namespace skidless::launch
