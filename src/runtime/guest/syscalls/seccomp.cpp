#include "runtime/guest/syscalls/seccomp.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include <algorithm>

#include "base/own_memory.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/syscalls/handlers.h"

namespace skidless::guest {
namespace {

constexpr uint32_t kLargestErrno = 4095;

// The strictest action has the lowest number, as a signed one.
int32_t strictness(uint32_t verdict) { return static_cast<int32_t>(verdict & SECCOMP_RET_ACTION_FULL); }

bool is_allowed_in_strict_mode(long number) {
  return number == SYS_read || number == SYS_write || number == SYS_exit || number == SYS_rt_sigreturn;
}

siginfo_t describe(int signal, const seccomp_data& data, uint32_t verdict) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = abi::kSysSeccomp;
  info.si_errno = static_cast<int>(verdict & SECCOMP_RET_DATA);
  info.si_call_addr = reinterpret_cast<void*>(data.instruction_pointer);
  info.si_syscall = data.nr;
  info.si_arch = data.arch;
  return info;
}

bool is_alone(Thread& thread) {
  const Lock lock(thread.machine.mutex);
  return std::ranges::none_of(thread.machine.threads(), [&](const auto& entry) {
    return entry.first != &thread && entry.first->process == thread.process && !entry.first->exit_status;
  });
}

SeccompVerdict kill_thread(Thread& thread, const siginfo_t& info) {
  if (is_alone(thread)) die_by_signal(thread, info);
  return {false, sys_exit(thread, 0)};
}

bool may_add_filters(Thread& thread) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  thread.syscall(SYS_capget, &header, capabilities.data());
  return thread.syscall(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1 ||
         (capabilities[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

// The id of a thread that has filters which this one lacks, or 0.
int diverged_sibling(const Thread& thread) {
  const auto own = filters_of(thread);
  for (const auto& [other, owner] : thread.machine.threads()) {
    const SeccompFilter* newest = other->seccomp;
    if (other->process == thread.process && newest != nullptr && std::ranges::count(own, newest) == 0)
      return other->tid;
  }
  return 0;
}

// Lets through what the runtime's executable and its vDSO call. They lie within one aligned 4 GiB.
constexpr std::array<sock_filter, 4> kRuntimeExemption{{
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, instruction_pointer) + 4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, own_memory::kRange.start.raw >> 32, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    BPF_STMT(BPF_LD | BPF_IMM, 0),
}};

bool fits_the_kernel(std::span<const sock_filter> program) {
  return program.size() + kRuntimeExemption.size() <= BPF_MAXINSNS;
}

// There it judges a program that is later run natively, and shows in /proc.
long give_to_kernel(Thread& thread, uint32_t flags, std::span<const sock_filter> program) {
  if (!fits_the_kernel(program)) return 0;
  std::vector<sock_filter> whole(kRuntimeExemption.begin(), kRuntimeExemption.end());
  whole.insert(whole.end(), program.begin(), program.end());
  const sock_fprog header{static_cast<uint16_t>(whole.size()), whole.data()};
  return thread.syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header);
}

long set_filter(Thread& thread, uint32_t flags, GuestAddr address) {
  constexpr uint32_t kServed = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG |
                               SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
  const auto header = engine::read_guest<sock_fprog>(address);
  if (header && (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0) {
    thread.machine.refuse("a seccomp listener",
                          "the runtime applies the filters, and the kernel has none to notify of");
  }
  if ((flags & ~kServed) != 0) return -EINVAL;
  if (!header) return -EFAULT;
  if (header->len == 0 || header->len > BPF_MAXINSNS) return -EINVAL;
  if (!may_add_filters(thread)) return -EACCES;
  std::vector<sock_filter> program(header->len);
  if (header->filter == nullptr) return -EINVAL;
  if (!engine::read_guest({sys::word(header->filter)}, program.data(), program.size() * sizeof(sock_filter)))
    return -EFAULT;
  if (!is_valid_filter(program)) return -EINVAL;

  const Lock lock(thread.machine.mutex);
  const bool all_threads = (flags & SECCOMP_FILTER_FLAG_TSYNC) != 0;
  if (const int other = all_threads ? diverged_sibling(thread) : 0; other != 0) {
    return (flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH) != 0 ? -ESRCH : other;
  }
  if (const long error = give_to_kernel(thread, flags, program); error != 0) return error;
  add_filter(thread, std::move(program));
  for (const auto& [key, other] : thread.machine.threads()) {
    if (all_threads && other->process == thread.process) other->seccomp = thread.seccomp.load();
  }
  return 0;
}

}  // namespace

SeccompVerdict apply_seccomp(Thread& thread, const Syscall& call, bool is_i386) {
  const SeccompFilter* filter = thread.seccomp;
  if (filter == nullptr) return {};
  seccomp_data data{.nr = static_cast<int>(call.number),
                    .arch = is_i386 ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64,
                    .instruction_pointer = thread.cpu.registers.pc.raw};
  std::ranges::copy(call.args, data.args);
  if (filter->program.empty()) {
    return !is_i386 && is_allowed_in_strict_mode(call.number)
               ? SeccompVerdict{}
               : kill_thread(thread, describe(SIGKILL, data, 0));
  }
  uint32_t verdict = SECCOMP_RET_ALLOW;
  for (; filter != nullptr; filter = filter->earlier) {
    if (const uint32_t next = run_filter(filter->program, data); strictness(next) < strictness(verdict))
      verdict = next;
  }
  switch (verdict & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG: return {};
    case SECCOMP_RET_ERRNO:
      return {false, -static_cast<long>(std::min(verdict & SECCOMP_RET_DATA, kLargestErrno))};
    case SECCOMP_RET_TRACE: return {false, -ENOSYS, verdict & SECCOMP_RET_DATA};
    case SECCOMP_RET_USER_NOTIF: return {false, -ENOSYS};
    case SECCOMP_RET_TRAP: force_signal(thread, describe(SIGSYS, data, verdict)); return {false};
    case SECCOMP_RET_KILL_THREAD: return kill_thread(thread, describe(SIGSYS, data, verdict));
    default: die_by_signal(thread, describe(SIGSYS, data, verdict));
  }
}

long sys_seccomp(Thread& thread, const Syscall& call) {
  const auto flags = static_cast<uint32_t>(call.args[1]);
  switch (static_cast<uint32_t>(call.args[0])) {
    case SECCOMP_SET_MODE_FILTER: return set_filter(thread, flags, {call.args[2]});
    case SECCOMP_SET_MODE_STRICT:
      if (flags != 0 || call.args[2] != 0 || thread.seccomp != nullptr) return -EINVAL;
      add_filter(thread, {});
      make_rdtsc_fault(thread);
      return 0;
    default: return thread.perform(call);
  }
}

void add_filter(Thread& thread, std::vector<sock_filter> program) {
  thread.seccomp = new SeccompFilter{std::move(program), thread.seccomp};
}

bool kernel_has_all_filters(const Thread& thread) {
  return std::ranges::all_of(filters_of(thread),
                             [](const SeccompFilter* filter) { return fits_the_kernel(filter->program); });
}

std::vector<const SeccompFilter*> filters_of(const Thread& thread) {
  std::vector<const SeccompFilter*> filters;
  for (const SeccompFilter* filter = thread.seccomp; filter != nullptr; filter = filter->earlier)
    filters.push_back(filter);
  std::ranges::reverse(filters);
  return filters;
}

}  // namespace skidless::guest
