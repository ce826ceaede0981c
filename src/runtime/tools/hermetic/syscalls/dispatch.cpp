#include "runtime/tools/hermetic/syscalls/dispatch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/abi/syscall_policy.h"
#include "runtime/tools/hermetic/lifetime.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

bool asks_kernel_for_signals(const Syscall& call) {
  const auto is_any = [](uint64_t argument, std::initializer_list<uint32_t> values) {
    return std::ranges::find(values, static_cast<uint32_t>(argument)) != values.end();
  };
  switch (call.number) {
    case SYS_mq_notify: return true;
    case SYS_fcntl: return is_any(call.args[1], {F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY});
    case SYS_ioctl: return is_any(call.args[1], {FIOSETOWN, SIOCSPGRP, TIOCSCTTY, TIOCSPTLCK});
    case SYS_prctl: return is_any(call.args[0], {PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER});
    // Its flags can name a thread or a group.
    case SYS_pidfd_send_signal: return static_cast<uint32_t>(call.args[3]) != 0;
    default: return false;
  }
}

long other_syscall(const Caller& caller, Syscall call) {
  switch (call.number) {
    case SYS_execve:
    case SYS_execveat: return sys_exec(caller, call);
    case SYS_sched_yield: yield(caller); return 0;
    default: break;
  }
  if (abi::blocking_of(call.number, call.args) != abi::Blocking::Maybe) return caller.forward(call);
  // Draining a terminal waits for the outside alone.
  if (call.number == SYS_ioctl) return caller.forward(call);
  go_away(caller);
  caller.inner.perform(caller.thread, call);
  come_back_from(caller, call);
  return call.result;
}

}  // namespace

bool needs_attention(const Syscall& call) {
  switch (call.number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_shmat:
    case SYS_shmdt:
    case SYS_rt_sigprocmask: return false;
    // The runtime makes these on the guest's behalf.
    case SYS_getcpu:
    case SYS_getdents:
    case SYS_getdents64:
    case SYS_close_range: return true;
    default: return call.origin != Syscall::Origin::Runtime;
  }
}

long dispatch(const Caller& caller, Syscall call) {
  reveal_ids(caller.run, call);
  caller.run.kernel_sends_signals |= asks_kernel_for_signals(call);
  for (const auto group :
       {clock_syscall, sys_futex, host_syscall, processor_syscall, status_syscall, listing_syscall}) {
    if (const Answer answer = group(caller, call)) return *answer;
  }
  Answer answer;
  for (const auto group : {transfer_syscall, readiness_syscall, refused_syscall, file_syscall,
                           process_syscall, timer_syscall, ipc_syscall, sys_ptrace}) {
    if (!answer) answer = group(caller, call);
  }
  if (!answer) answer = other_syscall(caller, call);
  // After a failed exec, the thread may still be away.
  if (!caller.task.is_away) {
    if (call.number != SYS_sched_yield) caller.run.changes++;
    plan(caller);
  }
  return *answer;
}

}  // namespace skidless::hermetic
