#include "runtime/engine/guest_memory.h"
#include "runtime/guest/ptrace/wake_timer.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/sync/stop_guard.h"
#include "runtime/tools/serve/syscalls.h"

namespace skidless::serve {
namespace {

long sys_sigtimedwait(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (auto info =
          result > 0 && call.args[1] != 0 ? engine::read_guest<siginfo_t>({call.args[1]}) : std::nullopt) {
    decode_si_code(*info);
    std::ignore = engine::write_guest({call.args[1]}, *info);
  }
  return result;
}

// A child that was killed could not say so, and its parent may look at its events next.
long sys_wait(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  const bool found_one = call.number == SYS_waitid ? result == 0 : result > 0;
  caller.context.suspects_a_death |= found_one && caller.holds_events();
  return result;
}

long serve_guests_syscall(const Caller& caller, const Syscall& call) {
  switch (call.number) {
    case SYS_perf_event_open: return sys_open_event(caller, call);
    case SYS_ioctl: return sys_ioctl(caller, call);
    case SYS_prctl: return sys_prctl(caller, call);
    case SYS_bpf: return sys_bpf(caller, call);
    case SYS_lseek: return sys_lseek(caller, call);
    case SYS_read: return sys_read(caller, call);
    case SYS_readv: return sys_readv(caller, call);
    case SYS_write:
    case SYS_writev: return sys_write(caller, call);
    case SYS_fcntl: return sys_fcntl(caller, call);
    case SYS_sendmsg: return sys_sendmsg(caller, call);
    case SYS_recvmsg: return sys_recvmsg(caller, call);
    case SYS_pidfd_getfd: return sys_pidfd_getfd(caller, call);
    case SYS_readlink:
    case SYS_readlinkat: return sys_readlink(caller, call);
    case SYS_poll:
    case SYS_ppoll: return sys_poll(caller, call);
    case SYS_select:
    case SYS_pselect6: return sys_select(caller, call);
    case SYS_epoll_ctl: return sys_epoll_ctl(caller, call);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return sys_epoll_wait(caller, call);
    case SYS_wait4:
    case SYS_waitid: return sys_wait(caller, call);
    case SYS_rt_sigtimedwait: return sys_sigtimedwait(caller, call);
    case SYS_sched_setaffinity: caller.context.next_look = {}; return caller.forward(call);
    default: break;
  }
  const sync::StopGuard guard(shared_root().lock, caller.context.self, call);
  return caller.forward(call);
}

// A model of a context switch: the call has not ended by then.
long serve_and_count_wait(const Caller& caller, const Syscall& call) {
  constexpr long kShortestWaitNs = 100'000;
  std::optional<guest::WakeTimer> timer(std::in_place, caller.thread.tid, kShortestWaitNs);
  const long result = serve_guests_syscall(caller, call);
  timer.reset();
  if (result != -EINTR) return result;
  caller.context.waits++;
  LockedCaller(caller).catch_up(true);
  return result;
}

}  // namespace

long serve(const Caller& caller, Syscall call) {
  // The runtime makes these and close_range on the guest's behalf. Its other calls are its own business.
  switch (call.number) {
    case SYS_mmap: return sys_mmap(caller, call);
    case SYS_munmap: return sys_munmap(caller, call);
    default: break;
  }
  if (call.origin != Syscall::Origin::Guest && call.number != SYS_close_range) return caller.forward(call);
  if (const auto change = guest::descriptor_change(call)) return change_descriptors(caller, call, change);
  const bool is_watched = caller.context.counts_waits && caller.thread.tracee.is_traced() &&
                          guest::may_wait(call) &&
                          !(call.number == SYS_ioctl && caller.is_served(call.args[0]));
  return is_watched ? serve_and_count_wait(caller, call) : serve_guests_syscall(caller, call);
}

}  // namespace skidless::serve
