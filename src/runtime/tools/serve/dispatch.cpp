#include "runtime/tools/serve/dispatch.h"

#include "runtime/engine/guest_memory.h"
#include "runtime/sync/stop_guard.h"
#include "runtime/tools/serve/syscalls.h"

namespace skidless::serve {
namespace {

long sigtimedwait_call(const Caller& caller, const Call& call) {
  const long result = caller.forward(call);
  if (auto info =
          result > 0 && call.args[1] != 0 ? x86::read_guest<siginfo_t>({call.args[1]}) : std::nullopt) {
    undisguise(*info);
    std::ignore = x86::write_guest({call.args[1]}, *info);
  }
  return result;
}

// A child that was killed could not say so, and its parent may look at its events next.
long wait_call(const Caller& caller, const Call& call) {
  const long result = caller.forward(call);
  const bool found_one = call.number == SYS_waitid ? result == 0 : result > 0;
  caller.context.suspects_a_death |= found_one && caller.holds_events();
  return result;
}

long serve_guests_call(const Caller& caller, const Call& call) {
  switch (call.number) {
    case SYS_perf_event_open: return open_event_call(caller, call);
    case SYS_ioctl: return ioctl_call(caller, call);
    case SYS_prctl: return prctl_call(caller, call);
    case SYS_bpf: return bpf_call(caller, call);
    case SYS_lseek: return lseek_call(caller, call);
    case SYS_read: return read_call(caller, call);
    case SYS_readv: return readv_call(caller, call);
    case SYS_write:
    case SYS_writev: return write_call(caller, call);
    case SYS_close: return close_call(caller, call);
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3: return dup_call(caller, call);
    case SYS_fcntl: return fcntl_call(caller, call);
    case SYS_unshare: return unshare_call(caller, call);
    case SYS_sendmsg: return sendmsg_call(caller, call);
    case SYS_recvmsg: return recvmsg_call(caller, call);
    case SYS_pidfd_getfd: return pidfd_getfd_call(caller, call);
    case SYS_readlink:
    case SYS_readlinkat: return readlink_call(caller, call);
    case SYS_poll:
    case SYS_ppoll: return poll_call(caller, call);
    case SYS_select:
    case SYS_pselect6: return select_call(caller, call);
    case SYS_epoll_ctl: return epoll_ctl_call(caller, call);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return epoll_wait_call(caller, call);
    case SYS_wait4:
    case SYS_waitid: return wait_call(caller, call);
    case SYS_rt_sigtimedwait: return sigtimedwait_call(caller, call);
    case SYS_sched_setaffinity: caller.context.next_look = {}; return caller.forward(call);
    default: break;
  }
  const sched::StopGuard guard(shared_root().lock, caller.context.self, call);
  return caller.forward(call);
}

}  // namespace

long serve(const Caller& caller, Call call) {
  // The runtime makes these on the guest's behalf. Its other calls are its own business.
  switch (call.number) {
    case SYS_mmap: return mmap_call(caller, call);
    case SYS_munmap: return munmap_call(caller, call);
    case SYS_close_range: return close_call(caller, call);
    default: break;
  }
  if (call.origin != Call::Origin::Guest) return caller.forward(call);
  return serve_guests_call(caller, call);
}

}  // namespace skidless::serve
