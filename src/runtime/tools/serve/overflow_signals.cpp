#include "runtime/tools/serve/overflow_signals.h"

#include <poll.h>

#include <cstring>

#include "common/abi/signal.h"

namespace skidless::serve {
namespace {

// In si_errno, with the real code in the low byte.
constexpr int kDisguise = 0x534b'4c00;

siginfo_t poll_info(const SignalRoute& route, int code) {
  siginfo_t info{};
  if (route.signal == 0) {
    info.si_signo = SIGIO;
    info.si_code = SI_KERNEL;
    return info;
  }
  constexpr auto kHaveOwnCodes = abi::SigSet::of({SIGILL, SIGFPE, SIGSEGV, SIGBUS, SIGTRAP, SIGCHLD, SIGSYS});
  info.si_signo = route.signal;
  info.si_code = kHaveOwnCodes.has(route.signal) ? SI_SIGIO : code;
  info.si_band = code == POLL_IN ? POLLIN | POLLRDNORM : POLLHUP | POLLERR;
  info.si_fd = route.fd;
  return info;
}

void disguise(siginfo_t& info) {
  if (info.si_code <= 0) return;
  info.si_errno = kDisguise | info.si_code;
  info.si_code = SI_SIGIO;
}

long queue(const Notice& notice, const siginfo_t& info) {
  switch (notice.to) {
    case Notice::To::Thread:
      if (notice.pid == 0) return sys::call(SYS_tkill, notice.tid, info.si_signo);
      return sys::call(SYS_rt_tgsigqueueinfo, notice.pid, notice.tid, info.si_signo, &info);
    // Naming one of its threads makes the kernel try that one first.
    case Notice::To::Process: return sys::call(SYS_rt_sigqueueinfo, notice.tid, info.si_signo, &info);
    case Notice::To::ProcessGroup: break;
  }
  return sys::call(SYS_kill, -notice.pid, info.si_signo);
}

}  // namespace

std::optional<Notice> notice_for_owner(const World& world, const Task& sender, const SignalRoute& route,
                                       int code) {
  const int owner = route.owner.pid;
  if (!route.enabled || owner <= 0 || route.pid_space != sender.pid_space()) return std::nullopt;
  Notice notice{Notice::To::ProcessGroup, owner, owner, poll_info(route, code)};
  if (route.owner.type == F_OWNER_TID) {
    const Task* task = world.living.find(TaskName{route.pid_space, owner});
    notice.to = Notice::To::Thread;
    notice.pid = task != nullptr ? task->pid.get() : 0;
  } else if (route.owner.type == F_OWNER_PID) {
    notice.to = Notice::To::Process;
    if (owner == sender.pid) notice.tid = sender.tid();
  }
  if (notice.tid != sender.tid()) disguise(notice.info);
  return notice;
}

Notice trap_notice(const Task& task, const perf_event_attr& attr, GuestAddr address, bool is_blocked) {
  struct PerfFields {
    GuestAddr address;
    uint64_t data;
    uint32_t type;
    uint32_t is_late;
  };
  Notice notice{Notice::To::Thread, task.pid, task.tid(), {}};
  notice.info.si_signo = SIGTRAP;
  notice.info.si_code = abi::kTrapPerf;
  const PerfFields fields{address, attr.sig_data, attr.type, is_blocked ? 1U : 0U};
  std::memcpy(&notice.info._sifields, &fields, sizeof fields);
  return notice;
}

bool deliver(const Notice& notice) {
  long result = queue(notice, notice.info);
  // As the kernel does when the queue of real-time signals is full.
  if (result == -EAGAIN) {
    siginfo_t plain = poll_info({}, 0);
    disguise(plain);
    result = queue(notice, plain);
  }
  return result != -ESRCH;
}

void undisguise(siginfo_t& info) {
  if (info.si_code != SI_SIGIO || (info.si_errno & ~0xff) != kDisguise) return;
  info.si_code = std::exchange(info.si_errno, 0) & 0xff;
}

}  // namespace skidless::serve
