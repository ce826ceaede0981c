#include "runtime/guest/limits.h"

#include <algorithm>

#include "base/own_memory.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/core_dump.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

constexpr std::array<int, 2> kMemoryResources{RLIMIT_AS, RLIMIT_DATA};

bool limits_memory(int resource) { return std::ranges::count(kMemoryResources, resource) != 0; }

rlimit real_limit(int resource) {
  rlimit limit{};
  sys::call(SYS_getrlimit, resource, &limit);
  return limit;
}

void set_real_soft_limit(int resource, rlim_t soft) {
  rlimit limit = real_limit(resource);
  limit.rlim_cur = std::min(soft, limit.rlim_max);
  sys::call(SYS_setrlimit, resource, &limit);
}

// That takes CAP_SYS_RESOURCE in the first user namespace, of which only the kernel can tell. So it is asked
// to raise a limit that is rarely at its most.
bool may_raise_hard_limits() {
  const rlimit before = real_limit(RLIMIT_MSGQUEUE);
  const rlimit raised{before.rlim_cur, before.rlim_max + 1};
  if (sys::call(SYS_setrlimit, RLIMIT_MSGQUEUE, &raised) < 0) return false;
  sys::call(SYS_setrlimit, RLIMIT_MSGQUEUE, &before);
  return true;
}

bool names_own_process(Thread& thread, int pid) {
  if (pid == 0 || pid == thread.cpu.slot().shown_pid) return true;
  const Lock lock(thread.machine.mutex);
  return std::ranges::any_of(thread.machine.threads(), [&](const auto& entry) {
    return entry.first->process == thread.process && entry.first->cpu.slot().shown_tid == pid;
  });
}

long set_limit(Thread& thread, int resource, const rlimit& old, const rlimit& wanted) {
  if (wanted.rlim_cur > wanted.rlim_max) return -EINVAL;
  if (wanted.rlim_max > old.rlim_max && !may_raise_hard_limits()) return -EPERM;
  const rlim_t hard = std::max(real_limit(resource).rlim_max, wanted.rlim_max);
  const rlimit real{limits_memory(resource) ? hard : wanted.rlim_cur, hard};
  if (const long error = thread.syscall(SYS_setrlimit, resource, &real); error < 0) return error;

  const Lock lock(thread.machine.mutex);
  const bool differs = real.rlim_cur != wanted.rlim_cur || real.rlim_max != wanted.rlim_max;
  thread.process->limits[resource] = differs ? std::optional(wanted) : std::nullopt;
  if (resource == RLIMIT_NOFILE) thread.own_fds->follow_limit(thread);
  return 0;
}

long exchange_limit(Thread& thread, int resource, std::optional<GuestAddr> given,
                    std::optional<GuestAddr> old_to) {
  const auto wanted = given ? engine::read_guest<rlimit>(*given) : std::nullopt;
  if (given && !wanted) return -EFAULT;
  rlimit old{};
  thread.syscall(SYS_getrlimit, resource, &old);
  old = thread.process->limits[resource].value_or(old);
  if (const long error = wanted ? set_limit(thread, resource, old, *wanted) : 0; error < 0) return error;
  return !old_to || engine::write_guest(*old_to, old) ? 0 : -EFAULT;
}

bool adds_memory(long number) {
  return number == SYS_mmap || number == SYS_mremap || number == SYS_mprotect ||
         number == SYS_pkey_mprotect || number == SYS_shmat;
}

}  // namespace

size_t Limits::index_of(int resource) { return std::ranges::find(kResources, resource) - kResources.begin(); }

long limit_syscall(Thread& thread, const Syscall& call) {
  const sys::Args& args = call.args;
  const bool has_pid = call.number == SYS_prlimit64;
  const auto resource = static_cast<int>(args[has_pid ? 1 : 0]);
  if (Limits::index_of(resource) == Limits::kResources.size() ||
      (has_pid && !names_own_process(thread, static_cast<int>(args[0])))) {
    const long result = thread.perform(call);
    if (resource == RLIMIT_CORE) follow_core_limit(thread);
    return result;
  }
  const auto unless_null = [](uint64_t word) {
    return word != 0 ? std::optional(GuestAddr{word}) : std::nullopt;
  };
  if (has_pid) return exchange_limit(thread, resource, unless_null(args[2]), unless_null(args[3]));
  return call.number == SYS_setrlimit ? exchange_limit(thread, resource, GuestAddr{args[1]}, std::nullopt)
                                      : exchange_limit(thread, resource, std::nullopt, GuestAddr{args[1]});
}

void adopt_limits(Thread& thread) {
  for (const int resource : kMemoryResources) {
    const rlimit inherited = real_limit(resource);
    if (inherited.rlim_cur == inherited.rlim_max) continue;
    thread.process->limits[resource] = inherited;
    set_real_soft_limit(resource, RLIM_INFINITY);
  }
}

ExposedLimits::ExposedLimits(Thread& thread, bool hard_too) : thread_(thread) {
  for (const int resource : Limits::kResources) {
    const std::optional<rlimit>& kept = thread_.process->limits[resource];
    if (!kept) continue;
    if (hard_too) {
      sys::call(SYS_setrlimit, resource, &*kept);
    } else {
      set_real_soft_limit(resource, kept->rlim_cur);
    }
  }
}

ExposedLimits::~ExposedLimits() {
  for (const int resource : kMemoryResources) {
    if (thread_.process->limits[resource]) set_real_soft_limit(resource, RLIM_INFINITY);
  }
}

MemoryLimitsInForce::MemoryLimitsInForce(const Thread& thread, long number) : thread_(thread) {
  if (!adds_memory(number) || !thread_.process) return;
  for (const int resource : kMemoryResources) {
    const std::optional<rlimit> kept = thread_.process->limits[resource];
    if (!kept) continue;
    if (!own_memory_) own_memory_ = std::unique_lock(own_memory::mutex());
    const own_memory::Usage usage = own_memory::usage();
    const uint64_t own = resource == RLIMIT_AS ? usage.address_space : usage.data;
    set_real_soft_limit(resource, kept->rlim_cur + std::min(own, RLIM_INFINITY - kept->rlim_cur));
  }
}

MemoryLimitsInForce::~MemoryLimitsInForce() {
  if (!own_memory_) return;
  for (const int resource : kMemoryResources) {
    if (thread_.process->limits[resource]) set_real_soft_limit(resource, RLIM_INFINITY);
  }
}

}  // namespace skidless::guest
