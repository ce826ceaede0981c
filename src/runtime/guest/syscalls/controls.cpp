// The calls that change how a thread runs, where that would change how the runtime does.
#include <asm/prctl.h>
#include <elf.h>
#include <linux/seccomp.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "common/cpuid/cpuid.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/guest/syscalls/handlers.h"
#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

constexpr int kArchEnableShadowStack = 0x5001;
constexpr int kArchEnableTaggedAddresses = 0x4002;
constexpr int kArchGetMaxTagBits = 0x4003;
constexpr int kPrSetMdwe = 65;

long refuse(Thread& thread, std::string_view what, std::string_view reason, int error) {
  thread.machine.refuse(what, reason);
  return -error;
}

constexpr std::string_view kNotPortable = "the portable CPU has none";

constexpr std::string_view kNotServed = "a hermetic run and a recording do not serve that";

bool is_portable(const Thread& thread) { return thread.machine.shm.settings().portable_cpu; }

long set_segment_base(uint64_t& base, uint64_t value) {
  if (value >= layout::kUserEnd.raw) return -EPERM;
  base = value;
  return 0;
}

long set_tsc_mode(Thread& thread, int mode) {
  if (mode != PR_TSC_ENABLE && mode != PR_TSC_SIGSEGV) return -EINVAL;
  thread.rdtsc_faults = false;
  if (mode == PR_TSC_SIGSEGV) make_rdtsc_fault(thread);
  return 0;
}

// LeakSanitizer stops the threads of its own address space, and looks for pointers in their registers.
long read_registers(Thread& thread, const Syscall& call) {
  Machine& machine = thread.machine;
  std::unique_lock lock(machine.mutex);
  const auto tracee = std::ranges::find_if(machine.threads(), [&](const auto& entry) {
    return entry.first->cpu.slot().shown_tid == static_cast<int>(call.args[1]);
  });
  if (tracee == machine.threads().end()) {
    return refuse(thread, "ptrace of another process's registers", kNotServed, EIO);
  }
  const long result = thread.perform(call);
  const bool is_set = call.args[0] == PTRACE_GETREGSET;
  if (result != 0 || (is_set && call.args[2] != NT_PRSTATUS)) return result;
  const GuestAddr address =
      is_set ? engine::read_guest<GuestAddr>({call.args[3]}).value_or(GuestAddr{}) : GuestAddr{call.args[3]};
  const auto seen = engine::read_guest<user_regs_struct>(address);
  // In translated code, the real registers are the guest's.
  if (!seen || engine::CodeCache::contains(HostAddr{seen->rip})) return 0;
  // No direct system call is under way: a hermetic run and a recording make none.
  return engine::write_guest(address, as_user_regs(tracee->first->cpu.registers, seen->orig_rax)) ? 0
                                                                                                  : -EFAULT;
}

}  // namespace

void make_rdtsc_fault(Thread& thread) {
  thread.rdtsc_faults = true;
  thread.machine.space.cache().require({.trap_outside_results = true});
}

long sys_arch_prctl(Thread& thread, const Syscall& call) {
  x86::Registers& registers = thread.cpu.registers;
  switch (static_cast<int>(call.args[0])) {
    case ARCH_SET_FS: return set_segment_base(registers.fs_base, call.args[1]);
    case ARCH_SET_GS: return set_segment_base(registers.gs_base, call.args[1]);
    case ARCH_GET_FS: return engine::write_guest({call.args[1]}, registers.fs_base) ? 0 : -EFAULT;
    case ARCH_GET_GS: return engine::write_guest({call.args[1]}, registers.gs_base) ? 0 : -EFAULT;
    case ARCH_GET_CPUID: return thread.cpuid_faults ? 0 : 1;
    case ARCH_SET_CPUID: thread.cpuid_faults = call.args[1] == 0; return 0;
    case kArchEnableShadowStack: return refuse_shadow_stack(thread, EOPNOTSUPP);
    case kArchGetMaxTagBits: return engine::write_guest({call.args[1]}, uint64_t{0}) ? 0 : -EFAULT;
    case kArchEnableTaggedAddresses: return refuse(thread, "tagged addresses", "CPUID hides LAM", ENODEV);
    case ARCH_GET_XCOMP_SUPP:
    case ARCH_GET_XCOMP_PERM:
    case ARCH_GET_XCOMP_GUEST_PERM:
      if (!is_portable(thread)) return thread.perform(call);
      return engine::write_guest({call.args[1]}, x86::kPortableComponents) ? 0 : -EFAULT;
    case ARCH_REQ_XCOMP_PERM:
    case ARCH_REQ_XCOMP_GUEST_PERM:
      return is_portable(thread) ? refuse(thread, "AMX", kNotPortable, EOPNOTSUPP) : thread.perform(call);
    case ARCH_MAP_VDSO_X32:
    case ARCH_MAP_VDSO_32:
    case ARCH_MAP_VDSO_64: return -EEXIST;
    default: return thread.perform(call);
  }
}

long sys_prctl(Thread& thread, const Syscall& call) {
  switch (static_cast<int>(call.args[0])) {
    case PR_SET_NAME: {
      const long result = thread.perform(call);
      if (result == 0) thread.syscall(SYS_prctl, PR_GET_NAME, thread.cpu.slot().name.data());
      return result;
    }
    case PR_SET_DUMPABLE:
      if (call.args[1] != 0 || !thread.tracee.is_traced()) return thread.perform(call);
      return refuse(thread, "making a traced process undumpable",
                    "its tracer could no longer reach the runtime", EPERM);
    case PR_GET_TSC:
      return engine::write_guest({call.args[1]}, thread.rdtsc_faults ? PR_TSC_SIGSEGV : PR_TSC_ENABLE)
                 ? 0
                 : -EFAULT;
    case PR_SET_TSC: return set_tsc_mode(thread, static_cast<int>(call.args[1]));
    case PR_GET_SECCOMP: return thread.seccomp != nullptr ? SECCOMP_MODE_FILTER : thread.perform(call);
    case PR_SET_SECCOMP:
      if (call.args[1] == SECCOMP_MODE_STRICT)
        return sys_seccomp(thread, {SYS_seccomp, {SECCOMP_SET_MODE_STRICT}});
      if (call.args[1] != SECCOMP_MODE_FILTER) return -EINVAL;
      return sys_seccomp(thread, {SYS_seccomp, {SECCOMP_SET_MODE_FILTER, 0, call.args[2]}});
    case kPrSetMdwe:
      return refuse(thread, "PR_SET_MDWE", "the code cache must be writable and executable", EINVAL);
    case PR_SET_SYSCALL_USER_DISPATCH:
      return refuse(thread, "syscall user dispatch", "it would catch the runtime's own calls", EINVAL);
    default: return thread.perform(call);
  }
}

long sys_pkey_alloc(Thread& thread, const Syscall& call) {
  return is_portable(thread) ? refuse(thread, "a protection key", kNotPortable, ENOSPC)
                             : thread.perform(call);
}

long refuse_shadow_stack(Thread& thread, int error) {
  return refuse(thread, "a shadow stack", "it would hold the cache's addresses", error);
}

long sys_personality(Thread& thread, const Syscall& call) {
  const long result = thread.perform(call);
  const auto wanted = static_cast<uint32_t>(call.args[0]);
  if (result >= 0 && wanted != UINT32_MAX)
    thread.machine.space.set_read_implies_exec((wanted & READ_IMPLIES_EXEC) != 0);
  return result;
}

long sys_ptrace(Thread& thread, const Syscall& call) {
  switch (call.args[0]) {
    case PTRACE_GETREGS:
    case PTRACE_GETREGSET: return read_registers(thread, call);
    case PTRACE_ARCH_PRCTL:
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
      return refuse(thread, "ptrace of segment bases or vector registers", kNotServed, EIO);
    case PTRACE_PEEKUSER:
    case PTRACE_POKEUSER:
    case PTRACE_POKETEXT:
    case PTRACE_SETREGS:
    case PTRACE_SETREGSET:
    case PTRACE_SINGLESTEP:
    case PTRACE_SINGLEBLOCK:
    case PTRACE_SYSCALL:
    case PTRACE_SYSEMU:
    case PTRACE_SYSEMU_SINGLESTEP:
      return refuse(thread, "ptrace stepping, breakpoints or system call stops", kNotServed, EIO);
    default: return thread.perform(call);
  }
}

}  // namespace skidless::guest
