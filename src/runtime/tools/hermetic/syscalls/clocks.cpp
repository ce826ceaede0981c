// Reading the time, and sleeping.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/timex.h>

#include <cstring>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

long sleep_on(const Caller& caller, clockid_t id, bool is_absolute, uint64_t request, uint64_t remainder) {
  const auto clock = clock_of(caller, id);
  if (!clock) return -EINVAL;
  if (!can_wait_on(id) || id == CLOCK_THREAD_CPUTIME_ID) return -EOPNOTSUPP;
  if (clock->kind == Clock::Kind::Thread && clock->owner == caller.task.id) return -EINVAL;
  if (!clock->is_wall())
    return caller.refuse("sleeping on a CPU clock", "the hermetic schedule does not serve it", EOPNOTSUPP);
  if (request == 0) return -EFAULT;
  const auto time = read_timespec(request);
  if (!time) return time.error();
  const Nanos until = is_absolute ? when_clock_shows(caller, *clock, *time) : later(caller.run.now, *time);
  const long result = wait_and_retry(caller, {{.until = until}});
  if (result != -EINTR || is_absolute) return result;
  return store_if_asked(remainder, timespec_of(until - std::min(until, caller.run.now))) < 0 ? -EFAULT
                                                                                             : result;
}

// The guest would give the host a virtual time. Whoever lacks the right gets the kernel's own error.
long set_clock(const Caller& caller, const Syscall& call) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> rights{};
  if (sys::call(SYS_capget, &header, rights.data()) == 0 &&
      (rights[0].effective & CAP_TO_MASK(CAP_SYS_TIME)) == 0)
    return caller.forward(call);
  return caller.refuse("setting a clock", "a hermetic run has its own", EPERM);
}

// A clock that nothing has ever adjusted.
long clock_state(const Caller& caller, const Syscall& call, clockid_t id, uint64_t address) {
  const auto modes = engine::read_guest<unsigned>({address});
  if (!modes) return -EFAULT;
  if (id != CLOCK_REALTIME) return clock_of(caller, id) ? -EOPNOTSUPP : -EINVAL;
  if (*modes != 0 && *modes != ADJ_OFFSET_SS_READ) return set_clock(caller, call);
  constexpr long kTolerance = 500L << 16;
  timex state;
  std::memset(&state, 0, sizeof state);
  state.modes = *modes;
  state.constant = 2;
  state.precision = 1;
  state.tolerance = kTolerance;
  state.time = timeval_of(caller.date());
  state.tick = kClockTick / kMicrosecond;
  return store(address, state) < 0 ? -EFAULT : TIME_OK;
}

long usage(const Caller& caller, int who, uint64_t address) {
  if (who != RUSAGE_SELF && who != RUSAGE_CHILDREN && who != RUSAGE_THREAD) return -EINVAL;
  const IdTable::Entry& process = caller.run.ids.entry(caller.task.process);
  const Nanos own = who == RUSAGE_THREAD ? caller.task.cpu_time : process.cpu_time;
  return store(address, usage_of(who == RUSAGE_CHILDREN ? process.childrens_cpu_time : own));
}

long ticks(const Caller& caller, uint64_t address) {
  const IdTable::Entry& process = caller.run.ids.entry(caller.task.process);
  const tms used{.tms_utime = static_cast<clock_t>(process.cpu_time / kClockTick),
                 .tms_cutime = static_cast<clock_t>(process.childrens_cpu_time / kClockTick)};
  return store_if_asked(address, used) < 0 ? -EFAULT : static_cast<long>(caller.run.read({}) / kClockTick);
}

}  // namespace

rusage usage_of(Nanos cpu_time) {
  rusage used{.ru_utime = timeval_of(cpu_time)};
  used.ru_maxrss = cpu_time != 0 ? kProcessSize / kKiB : 0;
  return used;
}

std::optional<Clock> clock_of(const Caller& caller, clockid_t id) {
  switch (id) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI: return Clock{Clock::Kind::Calendar};
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM: return Clock{Clock::Kind::Monotonic};
    case CLOCK_PROCESS_CPUTIME_ID: return Clock{Clock::Kind::Process, caller.task.process};
    case CLOCK_THREAD_CPUTIME_ID: return Clock{Clock::Kind::Thread, caller.task.id};
    default: break;
  }
  // The other CPU clocks have the complement of an id above three bits of kind.
  constexpr int kOfDescriptor = 3;
  constexpr int kOfThread = 4;
  if (id >= 0 || (id & kOfDescriptor) == kOfDescriptor) return std::nullopt;
  const Task* owner = ~(id >> 3) == 0 ? &caller.task : caller.run.task(~(id >> 3));
  if (owner == nullptr) return std::nullopt;
  return (id & kOfThread) != 0 ? Clock{Clock::Kind::Thread, owner->id}
                               : Clock{Clock::Kind::Process, owner->process};
}

bool can_wait_on(clockid_t id) {
  return id != CLOCK_MONOTONIC_RAW && id != CLOCK_REALTIME_COARSE && id != CLOCK_MONOTONIC_COARSE;
}

Nanos when_clock_shows(const Caller& caller, Clock clock, Nanos time) {
  const Nanos start = caller.run.read(clock) - caller.run.now;
  return time == kNever ? kNever : time - std::min(time, start);
}

Result<Nanos, long> read_timespec(uint64_t address) {
  if (address == 0) return Nanos{kNever};
  const auto time = engine::read_guest<timespec>({address});
  if (!time) return long{-EFAULT};
  const auto nanos = nanos_of(*time);
  if (!nanos) return long{-EINVAL};
  return Nanos{*nanos};
}

Answer clock_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  const auto first = static_cast<int>(args[0]);
  switch (call.number) {
    case SYS_clock_gettime: {
      const auto clock = clock_of(caller, first);
      return clock ? store(args[1], timespec_of(caller.run.read(*clock))) : -EINVAL;
    }
    case SYS_clock_getres: return clock_of(caller, first) ? store_if_asked(args[1], timespec_of(1)) : -EINVAL;
    case SYS_gettimeofday:
      return std::min(store_if_asked(args[0], timeval_of(caller.date())),
                      store_if_asked(args[1], uint64_t{0}));
    case SYS_time: {
      const auto seconds = static_cast<long>(caller.date() / kSecond);
      return store_if_asked(args[0], seconds) < 0 ? -EFAULT : seconds;
    }
    case SYS_settimeofday:
    case SYS_clock_settime: return set_clock(caller, call);
    case SYS_adjtimex: return clock_state(caller, call, CLOCK_REALTIME, args[0]);
    case SYS_clock_adjtime: return clock_state(caller, call, first, args[1]);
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
