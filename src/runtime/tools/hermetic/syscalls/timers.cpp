// Interval timers, POSIX timers and timer descriptors. signals.cpp fires them.
#include <fcntl.h>
#include <poll.h>
#include <sys/timerfd.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/tools/hermetic/syscalls/groups.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

struct Setting {
  Nanos interval = 0;
  Nanos left = 0;  // 0 if it is not armed
};

Timer* find(const Caller& caller, Timer::Kind kind, int number) {
  for (Timer& timer : caller.run.timers()) {
    if (timer.kind == kind && timer.process == caller.task.process && timer.number == number) return &timer;
  }
  return nullptr;
}

Timer* add(const Caller& caller, Timer timer) {
  RunState& run = caller.run;
  const size_t index =
      std::ranges::find(run.timers(), Timer::Kind::Free, &Timer::kind) - run.timers().begin();
  if (index == RunState::kMaxTimers) {
    caller.refuse("another timer", "a hermetic run has room for 4096 at a time", EAGAIN);
    return nullptr;
  }
  if (index == run.timer_count) run.timer_count++;
  if (timer.kind != Timer::Kind::Descriptor) timer.process = caller.task.process;
  return &(run.timer_slots[index] = timer);
}

Setting setting_of(const Caller& caller, const Timer& timer) {
  const Nanos now = caller.run.read(timer.clock);
  return {timer.interval, timer.due == kNever ? 0 : std::max<Nanos>(timer.due - std::min(timer.due, now), 1)};
}

void arm(const Caller& caller, Timer& timer, Setting setting, bool is_absolute) {
  timer.interval = setting.interval == kNever ? 0 : setting.interval;
  timer.due =
      setting.left == 0 ? kNever : later(is_absolute ? 0 : caller.run.read(timer.clock), setting.left);
  timer.unheard = 0;
}

// `Time` is timespec or timeval. The old setting goes to `old`, and the one at `wanted`, if any, follows it.
template <typename Time>
long exchange(const Caller& caller, Timer* timer, uint64_t wanted, uint64_t old, bool is_absolute = false) {
  if (timer == nullptr) return -EINVAL;
  if (wanted == 0 && old == 0) return -EFAULT;
  const Setting before = setting_of(caller, *timer);
  if (wanted != 0) {
    const auto times = engine::read_guest<std::array<Time, 2>>({wanted});
    if (!times) return -EFAULT;
    const auto interval = nanos_of((*times)[0]);
    const auto left = nanos_of((*times)[1]);
    if (!interval || !left) return -EINVAL;
    arm(caller, *timer, {*interval, *left}, is_absolute);
  }
  if constexpr (std::is_same_v<Time, timeval>) {
    return store_if_asked(old,
                          itimerval{timeval_of(before.interval),
                                    timeval_of(before.left == 0 ? 0 : std::max(before.left, kMicrosecond))});
  }
  return store_if_asked(old, itimerspec{timespec_of(before.interval), timespec_of(before.left)});
}

Timer* interval_timer(const Caller& caller, int which) {
  constexpr std::array kSignals{SIGALRM, SIGVTALRM, SIGPROF};
  if (static_cast<size_t>(which) >= kSignals.size()) return nullptr;
  if (Timer* timer = find(caller, Timer::Kind::Interval, which)) return timer;
  const Clock clock = which == ITIMER_REAL ? Clock{} : Clock{Clock::Kind::Process, caller.task.process};
  return add(caller,
             {.kind = Timer::Kind::Interval, .number = which, .clock = clock, .signal = kSignals[which]});
}

long set_alarm(const Caller& caller, uint32_t seconds) {
  Timer* timer = interval_timer(caller, ITIMER_REAL);
  if (timer == nullptr) return 0;
  const Nanos left = setting_of(caller, *timer).left;
  arm(caller, *timer, {0, seconds * kSecond}, false);
  return left == 0 ? 0 : static_cast<long>(std::max<Nanos>((left + kSecond / 2) / kSecond, 1));
}

long create_posix_timer(const Caller& caller, clockid_t id, uint64_t event_address, uint64_t id_address) {
  const auto clock = clock_of(caller, id);
  if (!clock) return -EINVAL;
  if (!can_wait_on(id)) return -EOPNOTSUPP;
  Timer timer{.kind = Timer::Kind::Posix, .clock = *clock, .signal = SIGALRM};
  // In order, as the kernel gives them out.
  do {
    timer.number = static_cast<int>(caller.run.ids.entry(caller.task.process).timers_made++ & INT32_MAX);
  } while (find(caller, Timer::Kind::Posix, timer.number) != nullptr);
  timer.value = timer.number;
  if (event_address != 0) {
    const auto event = engine::read_guest<sigevent>({event_address});
    if (!event) return -EFAULT;
    if (event->sigev_notify < SIGEV_SIGNAL ||
        (event->sigev_notify > SIGEV_THREAD && event->sigev_notify != SIGEV_THREAD_ID))
      return -EINVAL;
    timer.value = sys::word(event->sigev_value.sival_ptr);
    timer.signal = event->sigev_notify == SIGEV_NONE ? 0 : event->sigev_signo;
    if (event->sigev_notify != SIGEV_NONE && (timer.signal < 1 || timer.signal > abi::kLastSignal))
      return -EINVAL;
    if (event->sigev_notify == SIGEV_THREAD_ID) {
      timer.thread = event->_sigev_un._tid;
      const Task* receiver = caller.run.task(timer.thread);
      if (receiver == nullptr || receiver->process != caller.task.process) return -EINVAL;
    }
  }
  if (store(id_address, timer.number) < 0) return -EFAULT;
  return add(caller, timer) != nullptr ? 0 : -EAGAIN;
}

// An eventfd takes the same flags.
long create_descriptor(const Caller& caller, clockid_t id, uint64_t flags) {
  const auto clock = clock_of(caller, id);
  if (!clock || !clock->is_wall() || !can_wait_on(id) || id == CLOCK_TAI ||
      (static_cast<int>(flags) & ~(TFD_CLOEXEC | TFD_NONBLOCK)) != 0)
    return -EINVAL;
  const long fd = caller.forward({SYS_eventfd2, {0, flags}});
  if (fd < 0) return fd;
  Timer* timer = add(caller, {.kind = Timer::Kind::Descriptor, .clock = *clock});
  if (timer != nullptr && add_timer_descriptor(caller, static_cast<int>(fd), *timer)) return fd;
  if (timer != nullptr) *timer = {};
  sys::call(SYS_close, fd);
  return -ENOMEM;
}

// The kernel has the right error for any other kind of file.
long use_unknown_descriptor(const Caller& caller, const Syscall& call) {
  const std::string name = guest::path_of(caller.thread, static_cast<int>(call.args[0]));
  return name.ends_with("[timerfd]") || name.ends_with("[eventfd]") ? refuse_foreign_timer(caller)
                                                                    : caller.forward(call);
}

long set_descriptor(const Caller& caller, Timer& timer, const sys::Args& args) {
  const auto fd = static_cast<int>(args[0]);
  if (args[2] == 0) return -EFAULT;
  if ((static_cast<int>(args[1]) & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)) != 0) return -EINVAL;
  const long result =
      exchange<timespec>(caller, &timer, args[2], args[3], (args[1] & TFD_TIMER_ABSTIME) != 0);
  uint64_t unread = 0;
  if (pollfd entry{fd, POLLIN}; result == 0 && sys::call(SYS_poll, &entry, 1, 0) == 1)
    sys::call(SYS_read, fd, &unread, sizeof unread);
  return result;
}

}  // namespace

Answer timer_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  const auto first = static_cast<int>(args[0]);
  switch (call.number) {
    case SYS_alarm: return set_alarm(caller, args[0]);
    case SYS_getitimer: return exchange<timeval>(caller, interval_timer(caller, first), 0, args[1]);
    case SYS_setitimer: {
      static constexpr itimerval kOff{};
      return exchange<timeval>(caller, interval_timer(caller, first),
                               args[1] != 0 ? args[1] : sys::word(&kOff), args[2]);
    }
    case SYS_timer_create: return create_posix_timer(caller, first, args[1], args[2]);
    case SYS_timer_gettime:
      return exchange<timespec>(caller, find(caller, Timer::Kind::Posix, first), 0, args[1]);
    case SYS_timer_settime:
      if (args[2] == 0) return -EINVAL;
      return exchange<timespec>(caller, find(caller, Timer::Kind::Posix, first), args[2], args[3],
                                (args[1] & TIMER_ABSTIME) != 0);
    case SYS_timer_getoverrun:
    case SYS_timer_delete: {
      Timer* timer = find(caller, Timer::Kind::Posix, first);
      if (timer == nullptr) return -EINVAL;
      if (call.number == SYS_timer_delete) *timer = {};
      return timer->overrun;
    }
    case SYS_timerfd_create: return create_descriptor(caller, first, args[1]);
    case SYS_timerfd_gettime:
    case SYS_timerfd_settime: {
      Timer* timer = timer_behind(caller, first);
      if (timer == nullptr) return use_unknown_descriptor(caller, call);
      return call.number == SYS_timerfd_settime ? set_descriptor(caller, *timer, args)
                                                : exchange<timespec>(caller, timer, 0, args[1]);
    }
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
