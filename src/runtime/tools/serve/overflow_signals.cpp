#include "runtime/tools/serve/overflow_signals.h"

#include <poll.h>

#include <cstring>

#include "common/abi/signal.h"

namespace skidless::serve {
namespace {

// In si_errno, with the real code in the low byte.
constexpr int kEncodedMark = 0x534b'4c00;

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

void encode_si_code(siginfo_t& info) {
  if (info.si_code <= 0) return;
  info.si_errno = kEncodedMark | info.si_code;
  info.si_code = SI_SIGIO;
}

long queue(const OverflowSignal& overflow, const siginfo_t& info) {
  switch (overflow.to) {
    case OverflowSignal::To::Thread:
      if (overflow.pid == 0) return sys::call(SYS_tkill, overflow.tid, info.si_signo);
      return sys::call(SYS_rt_tgsigqueueinfo, overflow.pid, overflow.tid, info.si_signo, &info);
    // Naming one of its threads makes the kernel try that one first.
    case OverflowSignal::To::Process:
      return sys::call(SYS_rt_sigqueueinfo, overflow.tid, info.si_signo, &info);
    case OverflowSignal::To::ProcessGroup: break;
  }
  return sys::call(SYS_kill, -overflow.pid, info.si_signo);
}

}  // namespace

std::optional<OverflowSignal> signal_for_owner(const RunState& run, const Task& sender,
                                               const SignalRoute& route, int code) {
  const int owner = route.owner.pid;
  if (!route.enabled || owner <= 0 || route.pid_space != sender.pid_space()) return std::nullopt;
  OverflowSignal overflow{OverflowSignal::To::ProcessGroup, owner, owner, poll_info(route, code)};
  if (route.owner.type == F_OWNER_TID) {
    const Task* task = run.living.find(TaskName{route.pid_space, owner});
    overflow.to = OverflowSignal::To::Thread;
    overflow.pid = task != nullptr ? task->pid.get() : 0;
  } else if (route.owner.type == F_OWNER_PID) {
    overflow.to = OverflowSignal::To::Process;
    if (owner == sender.pid) overflow.tid = sender.tid();
  }
  if (overflow.tid != sender.tid()) encode_si_code(overflow.info);
  return overflow;
}

OverflowSignal trap_signal(const Task& task, const perf_event_attr& attr, GuestAddr address,
                           bool is_blocked) {
  struct PerfFields {
    GuestAddr address;
    uint64_t data;
    uint32_t type;
    uint32_t is_late;
  };
  OverflowSignal overflow{OverflowSignal::To::Thread, task.pid, task.tid(), {}};
  overflow.info.si_signo = SIGTRAP;
  overflow.info.si_code = abi::kTrapPerf;
  const PerfFields fields{address, attr.sig_data, attr.type, is_blocked ? 1U : 0U};
  std::memcpy(&overflow.info._sifields, &fields, sizeof fields);
  return overflow;
}

bool deliver(const OverflowSignal& overflow) {
  long result = queue(overflow, overflow.info);
  // As the kernel does when the queue of real-time signals is full.
  if (result == -EAGAIN) {
    siginfo_t plain = poll_info({}, 0);
    encode_si_code(plain);
    result = queue(overflow, plain);
  }
  return result != -ESRCH;
}

void decode_si_code(siginfo_t& info) {
  if (info.si_code != SI_SIGIO || (info.si_errno & ~0xff) != kEncodedMark) return;
  info.si_code = std::exchange(info.si_errno, 0) & 0xff;
}

}  // namespace skidless::serve
