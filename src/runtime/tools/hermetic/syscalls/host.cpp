// The machine: its name, memory, limits and randomness.
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <climits>
#include <cstring>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

long system_facts(const Caller& caller, uint64_t address) {
  struct sysinfo facts;
  std::memset(&facts, 0, sizeof facts);
  facts.uptime = static_cast<long>(caller.run.read({}) / kSecond);
  facts.totalram = kMemorySize;
  facts.freeram = kFreeMemory;
  facts.procs = 1;
  facts.mem_unit = 1;
  return store(address, facts);
}

long random_bytes(const Caller& caller, const sys::Args& args) {
  const auto flags = static_cast<uint32_t>(args[2]) & ~uint32_t{GRND_NONBLOCK};
  if (flags != 0 && flags != GRND_RANDOM && flags != GRND_INSECURE) return -EINVAL;
  const size_t filled = caller.run.fill_with_random({args[0]}, std::min<uint64_t>(args[1], INT_MAX));
  return filled == 0 && args[1] != 0 ? -EFAULT : static_cast<long>(filled);
}

long limit(const Caller& caller, uint64_t pid, uint64_t which, uint64_t wanted, uint64_t old) {
  const HostFacts& host = caller.run.host;
  const auto resource = static_cast<int>(which);
  if (!HostFacts::is_derived(resource)) return caller.forward({SYS_prlimit64, {pid, which, wanted, old}});
  auto given = wanted != 0 ? engine::read_guest<rlimit>({wanted}) : std::nullopt;
  if (given) given = host.real_limit(resource, *given);
  rlimit before{};
  const long result =
      caller.forward({SYS_prlimit64, {pid, which, given ? sys::word(&*given) : wanted, sys::word(&before)}});
  return result == 0 ? store_if_asked(old, host.shown_limit(resource, before)) : result;
}

}  // namespace

Answer host_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  switch (call.number) {
    case SYS_getpid: return caller.task.process;
    case SYS_gettid: return caller.task.id;
    case SYS_uname: return store(args[0], caller.run.host.shown_names());
    case SYS_sysinfo: return system_facts(caller, args[0]);
    case SYS_getrandom: return random_bytes(caller, args);
    case SYS_getrlimit: return args[1] != 0 ? limit(caller, 0, args[0], 0, args[1]) : caller.forward(call);
    case SYS_setrlimit: return args[1] != 0 ? limit(caller, 0, args[0], args[1], 0) : caller.forward(call);
    case SYS_prlimit64: return limit(caller, args[0], args[1], args[2], args[3]);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
