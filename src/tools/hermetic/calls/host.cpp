// The machine: its name, processors, memory and randomness.
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <climits>
#include <cstring>

#include "tools/hermetic/calls/groups.h"
#include "tools/hermetic/calls/stand_ins.h"

namespace skidless::hermetic {
namespace {

long affinity(const Caller& caller, uint32_t size, uint64_t address) {
  const uint32_t cpus = caller.settings.cpus;
  std::vector<uint64_t> mask(align_up(cpus, 64) / 64);
  const size_t bytes = mask.size() * sizeof(uint64_t);
  if (size < bytes || size % sizeof(uint64_t) != 0) return -EINVAL;
  for (uint32_t cpu = 0; cpu < cpus; cpu++) mask[cpu / 64] |= uint64_t{1} << cpu % 64;
  return store(address, mask.data(), bytes) < 0 ? -EFAULT : static_cast<long>(bytes);
}

long system_facts(const Caller& caller, uint64_t address) {
  struct sysinfo facts;
  std::memset(&facts, 0, sizeof facts);
  facts.uptime = static_cast<long>(caller.world.read({}) / kSecond);
  facts.totalram = kMemorySize;
  facts.freeram = kFreeMemory;
  facts.procs = 1;
  facts.mem_unit = 1;
  return store(address, facts);
}

long random_bytes(const Caller& caller, const sys::Args& args) {
  if ((static_cast<uint32_t>(args[2]) & ~uint32_t{GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE}) != 0)
    return -EINVAL;
  const size_t filled = caller.world.fill_with_random({args[0]}, std::min<uint64_t>(args[1], INT_MAX));
  return filled == 0 && args[1] != 0 ? -EFAULT : static_cast<long>(filled);
}

// The kernel derives these two limits from the size of the memory.
long limit(const Caller& caller, const Call& call, uint64_t resource, uint64_t address) {
  constexpr rlim_t kMostTasks = World::kMostTasks;
  const long result = caller.forward(call);
  const bool is_derived =
      static_cast<int>(resource) == RLIMIT_NPROC || static_cast<int>(resource) == RLIMIT_SIGPENDING;
  return result == 0 && is_derived ? store_if_asked(address, rlimit{kMostTasks, kMostTasks}) : result;
}

}  // namespace

Answer host_call(const Caller& caller, const Call& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_getpid: return caller.task.process;
    case SYS_gettid: return caller.task.id;
    case SYS_uname: {
      static constexpr utsname kNames{"Linux", "skidless", "6.1.0", "#1 SMP", "x86_64", "(none)"};
      return store(args[0], kNames);
    }
    case SYS_sysinfo: return system_facts(caller, args[0]);
    case SYS_sched_getaffinity: return affinity(caller, args[1], args[2]);
    case SYS_sched_setaffinity: return 0;
    case SYS_getcpu: return std::min(store_if_asked(args[0], 0), store_if_asked(args[1], 0));
    case SYS_getrandom: return random_bytes(caller, args);
    case SYS_getrlimit: return limit(caller, call, args[0], args[1]);
    case SYS_prlimit64: return limit(caller, call, args[1], args[3]);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
