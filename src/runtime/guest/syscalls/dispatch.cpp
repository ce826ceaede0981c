#include "runtime/guest/syscalls/dispatch.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "common/abi/syscalls.h"
#include "runtime/guest/image/exec.h"
#include "runtime/guest/image/text_busy.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/overlay/path_syscalls.h"
#include "runtime/guest/ptrace/tracer.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/signals/settings.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/guest/syscalls/handlers.h"
#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

long emulate_or_perform(Thread& thread, const Syscall& call) {
  const sys::Args& args = call.args;
  const auto integer = [&](size_t index) { return static_cast<int>(args[index]); };
  AddressSpace& space = thread.machine.space;
  switch (call.number) {
    case SYS_mmap:
      return space.map(thread, {{args[0]}, args[1], integer(2), integer(3), integer(4), args[5]});
    case SYS_munmap: return space.unmap(thread, {args[0]}, args[1]);
    case SYS_mprotect:
    case SYS_pkey_mprotect: return space.protect(thread, call);
    case SYS_mremap: return space.remap(thread, call);
    case SYS_madvise: return space.advise(thread, call);
    case SYS_shmat: return space.attach_segment(thread, call);
    case SYS_shmdt: return space.detach_segment(thread, call);
    case SYS_mlockall: return space.lock_all(thread, integer(0));
    case SYS_munlockall: space.stop_locking(); return thread.perform(call);
    case SYS_brk: return space.move_break(thread, {args[0]});

    case SYS_rt_sigaction: return sys_sigaction(thread, call);
    case SYS_rt_sigprocmask: return sys_sigprocmask(thread, call);
    case SYS_sigaltstack: return sys_sigaltstack(thread, call);
    case SYS_fork:
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3: return sys_clone(thread, call);
    case SYS_execve: return sys_exec(thread, {AT_FDCWD, {args[0]}, {args[1]}, {args[2]}, 0});
    case SYS_execveat: return sys_exec(thread, {integer(0), {args[1]}, {args[2]}, {args[3]}, integer(4)});
    case SYS_landlock_restrict_self: return sys_landlock_restrict(thread, call);
    case SYS_exit: return sys_exit(thread, integer(0));
    case SYS_exit_group: sys_exit_group(thread, integer(0));

    case SYS_dup2:
    case SYS_dup3: return sys_dup_onto(thread, call);
    case SYS_close_range: return sys_close_range(thread, call);
    case SYS_unshare: return sys_unshare(thread, call);
    case SYS_ioctl: return sys_ioctl(thread, call);
    case SYS_getdents:
    case SYS_getdents64: return sys_getdents(thread, call);
    case SYS_open:
    case SYS_creat:
    case SYS_openat:
    case SYS_openat2: return sys_open(thread, call);

    case SYS_getrlimit:
    case SYS_setrlimit:
    case SYS_prlimit64: return limit_syscall(thread, call);

    case SYS_arch_prctl: return sys_arch_prctl(thread, call);
    case SYS_prctl: return sys_prctl(thread, call);
    case SYS_pkey_alloc: return sys_pkey_alloc(thread, call);
    case SYS_personality: return sys_personality(thread, call);
    case SYS_ptrace:
      return thread.machine.is_scheduled_by_kernel ? serve_ptrace(thread, call) : sys_ptrace(thread, call);
    case SYS_wait4:
    case SYS_waitid: return sys_wait(thread, call);
    case SYS_seccomp: return sys_seccomp(thread, call);
    case SYS_membarrier: return sys_membarrier(thread, call);
    case SYS_set_robust_list:
      if (thread.tid == thread.process->pid) thread.rseq.began_at = thread.cpu.retired();
      return thread.perform(call);
    case SYS_rseq: return sys_rseq(thread, call);
    case abi::kSysMapShadowStack: return refuse_shadow_stack(thread, ENOSYS);
    default: break;
  }
  const GuestAddr mask = mask_argument(call).address;
  return mask.raw != 0 ? wait_with_mask(thread, call, mask) : path_syscall(thread, call);
}

}  // namespace

Syscall syscall_in(const x86::Registers& registers, uint64_t number, const Entrance& entrance) {
  using enum x86::Reg;
  const x86::Registers& r = registers;
  Syscall call{static_cast<int32_t>(number), {r[Rdi], r[Rsi], r[Rdx], r[R10], r[R8], r[R9]}};
  if (!entrance.is_i386) return call;
  call.args = {r[Rbx], r[Rcx], r[Rdx], r[Rsi], r[Rdi], r[Rbp]};
  for (uint64_t& argument : call.args) argument &= UINT32_MAX;
  return call;
}

std::optional<long> dispatch(Thread& thread, Syscall call, const Entrance& entrance) {
  if (call.origin == Syscall::Origin::Vdso) {
    pin_written_code(thread, call);
    return thread.perform(call);
  }
  if (const SeccompVerdict verdict = apply_seccomp(thread, call, entrance.is_i386); !verdict.allowed)
    return verdict.result;
  return dispatch_allowed(thread, call, entrance);
}

std::optional<long> dispatch_allowed(Thread& thread, Syscall call, const Entrance& entrance) {
  if (entrance.is_i386) {
    const auto number = abi::from_i386(call.number);
    if (!number) {
      thread.machine.refuse(fmt::format("i386 system call {}", call.number),
                            "only the simplest calls of int $0x80 are served");
      return -ENOSYS;
    }
    call.number = *number;
  }
  if (call.number >= abi::kX32SyscallBit) return -ENOSYS;
  if (call.number == SYS_rt_sigreturn) {
    return sys_sigreturn(thread) == kNotStarted ? std::optional(kNotStarted) : std::nullopt;
  }
  hide_own_fds(thread, call);
  pin_written_code(thread, call);
  if (writes_to_running_program(thread, call)) return -ETXTBSY;
  const long result = emulate_or_perform(thread, call);
  return result == -EMFILE && give_way_to_guest(thread) ? emulate_or_perform(thread, call) : result;
}

}  // namespace skidless::guest
