// What a hermetic run does not offer.
#include <fmt/core.h>
#include <linux/nsfs.h>
#include <sys/fanotify.h>

#include "common/abi/syscall_text.h"
#include "runtime/tools/hermetic/lifetime.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

long refuse_call(const Caller& caller, const Syscall& call, std::string_view reason) {
  return caller.refuse(fmt::format("system call {}", abi::syscall_name(call.number)), reason, ENOSYS);
}

Answer vet_namespaces(const Caller& caller, uint64_t kinds) {
  if ((kinds & CLONE_NEWPID) != 0) return refuse_pid_namespace(caller);
  if ((kinds & CLONE_NEWTIME) != 0)
    return caller.refuse("another time namespace", "a hermetic run has one clock", EINVAL);
  return std::nullopt;
}

// A descriptor of a process comes with the kinds to enter. One of a namespace knows its own.
Answer vet_setns(const Caller& caller, const sys::Args& args) {
  const long kind = sys::call(SYS_ioctl, args[0], NS_GET_NSTYPE);
  return kind == -EBADF ? std::nullopt : vet_namespaces(caller, kind >= 0 ? kind : args[1]);
}

}  // namespace

Answer refused_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_io_uring_setup:
    case SYS_io_setup:
      return refuse_call(caller, call, "the kernel would complete requests outside the hermetic schedule");
    case SYS_vmsplice:
      return refuse_call(caller, call, "the hermetic schedule serves pipes through read, write and splice");
    case SYS_userfaultfd:
      return refuse_call(caller, call, "a thread that waits for a page would hold up the schedule");
    case SYS_fanotify_init:
      if ((args[0] & (FAN_CLASS_CONTENT | FAN_CLASS_PRE_CONTENT)) == 0) return std::nullopt;
      return caller.refuse("fanotify permission events",
                           "a thread that waits for permission would hold up the schedule", EINVAL);
    case SYS_unshare: return vet_namespaces(caller, args[0]);
    case SYS_setns: return vet_setns(caller, args);
    default: break;
  }
  if (!abi::syscall_name(call.number).starts_with("futex_")) return std::nullopt;
  return refuse_call(caller, call, "the hermetic schedule serves futex alone");
}

}  // namespace skidless::hermetic
