#include "tools/hermetic/calls/dispatch.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <bit>

#include "abi/call_policy.h"
#include "abi/call_text.h"
#include "guest/machine.h"
#include "tools/hermetic/calls/groups.h"
#include "tools/hermetic/lifetime.h"
#include "tools/hermetic/scheduler.h"

namespace skidless::hermetic {
namespace {

long refuse(const Caller& caller, const Call& call, std::string_view reason) {
  caller.thread.machine.refuse(fmt::format("system call {}", abi::call_name(call.number)), reason);
  return -ENOSYS;
}

long other_call(const Caller& caller, const Call& call) {
  switch (call.number) {
    case SYS_execve:
    case SYS_execveat: return exec_call(caller, call);
    case SYS_sched_yield: yield(caller); return 0;
    // Programs probe for these, and do as well without.
    case SYS_io_uring_setup:
    case SYS_io_setup: return -ENOSYS;
    case SYS_pkey_alloc: return -ENOSPC;
    case SYS_userfaultfd:
      return refuse(caller, call, "a thread that waits for a page would hold up the schedule");
    case SYS_futex_waitv: return refuse(caller, call, "the hermetic schedule serves futex alone");
    default: break;
  }
  if (abi::call_name(call.number).starts_with("futex_"))
    return refuse(caller, call, "the hermetic schedule serves futex alone");
  if (abi::blocking_of(call.number, call.args) != abi::Blocking::Maybe) return caller.forward(call);
  // Draining a terminal waits for the outside alone.
  if (call.number == SYS_ioctl) return caller.forward(call);
  caller.thread.machine.refuse(fmt::format("a fixed schedule around {}", abi::call_name(call.number)),
                               "the call waited in real time, so the counts may vary");
  return perform_away(caller, call);
}

}  // namespace

bool needs_attention(const Call& call) {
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
    case SYS_getdents:
    case SYS_getdents64:
    case SYS_close_range: return true;
    default: return call.origin != Call::Origin::Runtime;
  }
}

long dispatch(const Caller& caller, Call call) {
  reveal_ids(caller.world, call);
  for (const auto group : {clock_call, futex_call, host_call, status_call, listing_call}) {
    if (const Answer answer = group(caller, call)) return *answer;
  }
  Answer answer;
  for (const auto group : {transfer_call, readiness_call, file_call, process_call, timer_call}) {
    if (!answer) answer = group(caller, call);
  }
  if (!answer) answer = other_call(caller, call);
  // After a failed exec, the thread may still be away.
  if (!caller.task.is_away) {
    if (call.number != SYS_sched_yield) caller.world.changes++;
    plan(caller);
  }
  return *answer;
}

}  // namespace skidless::hermetic
