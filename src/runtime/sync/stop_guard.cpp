#include "runtime/sync/stop_guard.h"

#include <csignal>
#include <ctime>

namespace skidless::sync {
namespace {

// The call returns before the interrupt has reached a target that runs on another CPU.
constexpr timespec kTimeToArrive{.tv_nsec = 200'000};

int signal_sent_by(const guest::Syscall& call) {
  switch (call.number) {
    case SYS_kill:
    case SYS_tkill:
    case SYS_rt_sigqueueinfo:
    case SYS_pidfd_send_signal: return static_cast<int>(call.args[1]);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo: return static_cast<int>(call.args[2]);
    default: return 0;
  }
}

}  // namespace

StopGuard::StopGuard(RobustLock& lock, const Self& self, const guest::Syscall& call) {
  const int signal = signal_sent_by(call);
  if (signal != SIGSTOP && signal != SIGTSTP && signal != SIGTTIN && signal != SIGTTOU) return;
  closed_ = &lock;
  lock.close(self);
}

StopGuard::~StopGuard() {
  if (closed_ == nullptr) return;
  sys::call(SYS_nanosleep, &kTimeToArrive, nullptr);
  closed_->reopen();
}

}  // namespace skidless::sync
