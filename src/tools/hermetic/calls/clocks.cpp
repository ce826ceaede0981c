// Reading the time, and sleeping.
#include <sys/resource.h>
#include <sys/times.h>

#include "tools/hermetic/calls/groups.h"
#include "tools/hermetic/scheduler.h"
#include "x86/guest_memory.h"

namespace skidless::hermetic {
namespace {

using Kind = Clock::Kind;

long sleep_on(const Caller& caller, clockid_t id, bool is_absolute, uint64_t request, uint64_t remainder) {
  const auto clock = clock_of(caller, id);
  if (!clock) return -EINVAL;
  if (!clock->is_wall()) return -EOPNOTSUPP;
  if (request == 0) return -EFAULT;
  const auto time = read_timespec(request);
  if (!time) return time.error();
  const Nanos until = is_absolute ? when_clock_shows(caller, *clock, *time) : later(caller.world.now, *time);
  const long result = wait_and_retry(caller, {{.until = until}});
  if (result != -EINTR || is_absolute) return result;
  return store_if_asked(remainder, timespec_of(until - std::min(until, caller.world.now))) < 0 ? -EFAULT
                                                                                               : result;
}

long usage(const Caller& caller, int who, uint64_t address) {
  if (who != RUSAGE_SELF && who != RUSAGE_CHILDREN && who != RUSAGE_THREAD) return -EINVAL;
  const IdTable::Entry& process = caller.world.ids.entry(caller.task.process);
  const Nanos own = who == RUSAGE_THREAD ? caller.task.cpu_time : process.cpu_time;
  return store(address,
               rusage{.ru_utime = timeval_of(who == RUSAGE_CHILDREN ? process.childrens_cpu_time : own)});
}

long ticks(const Caller& caller, uint64_t address) {
  const IdTable::Entry& process = caller.world.ids.entry(caller.task.process);
  const tms used{.tms_utime = static_cast<clock_t>(process.cpu_time / kClockTick),
                 .tms_cutime = static_cast<clock_t>(process.childrens_cpu_time / kClockTick)};
  return store_if_asked(address, used) < 0 ? -EFAULT : static_cast<long>(caller.world.read({}) / kClockTick);
}

}  // namespace

std::optional<Clock> clock_of(const Caller& caller, clockid_t id) {
  switch (id) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI: return Clock{Kind::Calendar};
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM: return Clock{Kind::Monotonic};
    case CLOCK_PROCESS_CPUTIME_ID: return Clock{Kind::Process, caller.task.process};
    case CLOCK_THREAD_CPUTIME_ID: return Clock{Kind::Thread, caller.task.id};
    default: break;
  }
  // The other CPU clocks have the complement of an id above three bits of kind.
  constexpr int kOfDescriptor = 3;
  constexpr int kOfThread = 4;
  if (id >= 0 || (id & kOfDescriptor) == kOfDescriptor) return std::nullopt;
  const Task* owner = ~(id >> 3) == 0 ? &caller.task : caller.world.task(~(id >> 3));
  if (owner == nullptr) return std::nullopt;
  return (id & kOfThread) != 0 ? Clock{Kind::Thread, owner->id} : Clock{Kind::Process, owner->process};
}

Nanos when_clock_shows(const Caller& caller, Clock clock, Nanos time) {
  const Nanos start = caller.world.read(clock) - caller.world.now;
  return time == kNever ? kNever : time - std::min(time, start);
}

Result<Nanos, long> read_timespec(uint64_t address) {
  if (address == 0) return Nanos{kNever};
  const auto time = x86::read_guest<timespec>({address});
  if (!time) return long{-EFAULT};
  const auto nanos = nanos_of(*time);
  if (!nanos) return long{-EINVAL};
  return Nanos{*nanos};
}

Answer clock_call(const Caller& caller, const Call& call) {
  const sys::Args& args = call.args;
  const auto first = static_cast<int>(args[0]);
  switch (call.number) {
    case SYS_clock_gettime: {
      const auto clock = clock_of(caller, first);
      return clock ? store(args[1], timespec_of(caller.world.read(*clock))) : -EINVAL;
    }
    case SYS_clock_getres: return clock_of(caller, first) ? store_if_asked(args[1], timespec_of(1)) : -EINVAL;
    case SYS_gettimeofday:
      return std::min(store_if_asked(args[0], timeval_of(caller.date())),
                      store_if_asked(args[1], uint64_t{0}));
    case SYS_time: {
      const auto seconds = static_cast<long>(caller.date() / kSecond);
      return store_if_asked(args[0], seconds) < 0 ? -EFAULT : seconds;
    }
    // The guest would give the host a virtual time.
    case SYS_settimeofday:
    case SYS_clock_settime: return -EPERM;
    case SYS_nanosleep: return sleep_on(caller, CLOCK_MONOTONIC, false, args[0], args[1]);
    case SYS_clock_nanosleep:
      return sleep_on(caller, first, (args[1] & TIMER_ABSTIME) != 0, args[2], args[3]);
    case SYS_pause: return wait_and_retry(caller, {});
    case SYS_rt_sigsuspend:
      if (args[1] != sizeof(abi::SigSet)) return -EINVAL;
      return caller.thread.signals.waiting_mask ? wait_and_retry(caller, {}) : -EFAULT;
    case SYS_getrusage: return usage(caller, first, args[1]);
    case SYS_times: return ticks(caller, args[0]);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
