// The processors that a thread may use, and the facts of the host's scheduler and NUMA nodes.
#include <linux/mempolicy.h>
#include <sched.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

// Null for one outside the run. `real_id` is as the kernel has it.
Task* task_named(const Caller& caller, uint64_t real_id) {
  const auto id = static_cast<int>(real_id);
  return id == 0 ? &caller.task : caller.run.task(caller.run.ids.shown(id));
}

CpuSet all_cpus(const Caller& caller) { return ~CpuSet{} >> (CpuSet{}.size() - caller.settings.cpus); }

long get_affinity(const Caller& caller, const sys::Args& args) {
  const size_t bytes = align_up(caller.settings.cpus, 64) / 8;
  const auto size = static_cast<uint32_t>(args[1]);
  if (size < bytes || size % sizeof(uint64_t) != 0) return -EINVAL;
  if (const long error = sys::call(SYS_sched_getscheduler, args[0]); error < 0) return -ESRCH;
  const Task* task = task_named(caller, args[0]);
  const CpuSet allowed = all_cpus(caller) & ~(task != nullptr ? caller.run.barred_cpus(*task) : CpuSet{});
  return store(args[2], &allowed, bytes) < 0 ? -EFAULT : static_cast<long>(bytes);
}

long set_affinity(const Caller& caller, const sys::Args& args) {
  CpuSet wanted;
  if (!engine::read_guest({args[2]}, &wanted,
                          std::min<size_t>(static_cast<uint32_t>(args[1]), sizeof wanted)))
    return -EFAULT;
  // The kernel says whether the thread exists and is the caller's to move, and then finds the set empty.
  const uint64_t none = 0;
  if (const long error = sys::call(SYS_sched_setaffinity, args[0], sizeof none, &none); error != -EINVAL)
    return error;
  if ((wanted & all_cpus(caller)).none()) return -EINVAL;
  const Task* task = task_named(caller, args[0]);
  if (task == nullptr)
    return caller.refuse("the affinity of a process outside the run",
                         "a hermetic run's CPUs are not the host's", EPERM);
  caller.run.barred_cpus(*task) = ~wanted;
  return 0;
}

long time_slice(const Caller& caller, const Syscall& call) {
  if (const long error = caller.forward(call); error < 0) return error;
  const long policy = sys::call(SYS_sched_getscheduler, call.args[0]) & ~SCHED_RESET_ON_FORK;
  return store(call.args[1], timespec_of(policy == SCHED_FIFO ? 0
                                         : policy == SCHED_RR ? 100 * kMillisecond
                                                              : 4 * kMillisecond));
}

// Newer kernels report their time slice in the field for a deadline task's run time.
long scheduling_attributes(const Caller& caller, const Syscall& call) {
  constexpr size_t kPolicyOffset = 4;
  constexpr size_t kRuntimeOffset = 24;
  const long result = caller.forward(call);
  if (result == 0 && engine::read_guest<uint32_t>({call.args[1] + kPolicyOffset}) != uint32_t{SCHED_DEADLINE})
    store(call.args[1] + kRuntimeOffset, uint64_t{0});
  return result;
}

// There is one node.
long memory_policy(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  const long result = caller.forward(call);
  if (result == 0 && (args[4] & MPOL_F_NODE) != 0) store_if_asked(args[0], 0);
  if (result == 0 && (args[4] & MPOL_F_MEMS_ALLOWED) != 0 && args[2] > 1)
    store_if_asked(args[1], uint64_t{1});
  return result;
}

}  // namespace

uint32_t current_cpu(const Caller& caller) {
  uint32_t cpu = 0;
  while (caller.run.barred_cpus(caller.task)[cpu]) cpu++;
  return cpu;
}

Answer processor_syscall(const Caller& caller, const Syscall& call) {
  switch (call.number) {
    case SYS_sched_getaffinity: return get_affinity(caller, call.args);
    case SYS_sched_setaffinity: return set_affinity(caller, call.args);
    case SYS_getcpu:
      return std::min(store_if_asked(call.args[0], current_cpu(caller)), store_if_asked(call.args[1], 0));
    case SYS_sched_rr_get_interval: return time_slice(caller, call);
    case SYS_sched_getattr: return scheduling_attributes(caller, call);
    case SYS_get_mempolicy: return memory_policy(caller, call);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
