// poll, select and epoll, and waiting for a lock. The scheduler sees to a call's own signal mask.
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/descriptors.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

using Timeout = Result<Nanos, long>;
using Watched = std::function<std::vector<int>()>;

// The kernel cannot have more descriptors than the limit that the front end sets.
constexpr uint32_t kMaxDescriptors = 1 << 20;

constexpr IpcObject kRecordLocks{IpcObject::Kind::RecordLocks};

Timeout milliseconds(uint64_t argument) {
  const auto count = static_cast<int>(argument);
  return count < 0 ? kNever : count * kMillisecond;
}

Timeout read_timeval(uint64_t address) {
  if (address == 0) return Nanos{kNever};
  auto time = engine::read_guest<timeval>({address});
  if (!time) return long{-EFAULT};
  constexpr long kPerSecond = kSecond / kMicrosecond;
  const auto nanos = nanos_of(timeval{time->tv_sec + time->tv_usec / kPerSecond, time->tv_usec % kPerSecond});
  if (!nanos) return long{-EINVAL};
  return Nanos{*nanos};
}

long await_readiness(const Caller& caller, const Timeout& timeout, const Attempt& attempt,
                     const Watched& watched) {
  if (!timeout) return timeout.error();
  if (const Answer answer = attempt()) return *answer;
  const bool is_outside = *timeout != 0 && std::ranges::any_of(watched(), [&](int fd) {
    return Descriptor(caller, fd).reaches_outside(caller);
  });
  return wait_and_retry(
      caller, {{.until = later(caller.run.now, *timeout), .retries = true, .is_outside = is_outside}},
      attempt);
}

// A signal that came just then is the scheduler's to act on.
Answer unless_nothing(long result) { return result == 0 || result == -EINTR ? std::nullopt : Answer{result}; }

long poll(const Caller& caller, const sys::Args& args, const Timeout& timeout) {
  return await_readiness(
      caller, timeout,
      [&] {
        return unless_nothing(caller.forward({SYS_poll, {args[0], args[1], 0}}));
      },
      [&] {
        std::vector<int> fds;
        for (uint32_t i = 0; i < static_cast<uint32_t>(args[1]); i++)
          fds.push_back(engine::read_guest<int>({args[0] + i * sizeof(pollfd)}).value_or(-1));
        return fds;
      });
}

// A try that finds nothing clears the sets, so each starts from a copy.
long select(const Caller& caller, const sys::Args& args, const Timeout& timeout) {
  const uint32_t count = std::min(static_cast<uint32_t>(args[0]), kMaxDescriptors);
  std::array<std::vector<uint8_t>, 3> sets;
  for (size_t i = 0; i < sets.size(); i++) {
    sets[i].resize(args[i + 1] != 0 ? align_up(count, 64) / 8 : 0);
    sets[i].resize(engine::read_guest_prefix({args[i + 1]}, sets[i].data(), sets[i].size()));
  }
  const auto restore = [&] {
    for (size_t i = 0; i < sets.size(); i++) store(args[i + 1], sets[i].data(), sets[i].size());
  };
  const auto attempt = [&] {
    timeval none{};
    const Answer answer =
        unless_nothing(caller.forward({SYS_select, {args[0], args[1], args[2], args[3], sys::word(&none)}}));
    if (!answer) restore();
    return answer;
  };
  const long result = await_readiness(caller, timeout, attempt, [&] {
    std::vector<int> fds;
    for (const std::vector<uint8_t>& set : sets) {
      for (uint32_t fd = 0; fd < std::min<size_t>(count, set.size() * 8); fd++) {
        if ((set[fd / 8] >> fd % 8 & 1) != 0) fds.push_back(static_cast<int>(fd));
      }
    }
    return fds;
  });
  // Nothing has happened since the last try, so one more clears just what the kernel would.
  timeval none{};
  return result == 0
             ? std::max(0L,
                        caller.forward({SYS_select, {args[0], args[1], args[2], args[3], sys::word(&none)}}))
             : result;
}

long epoll(const Caller& caller, const sys::Args& args, const Timeout& timeout) {
  return await_readiness(
      caller, timeout,
      [&] {
        return unless_nothing(caller.forward({SYS_epoll_wait, {args[0], args[1], args[2], 0}}));
      },
      [&] { return std::vector{static_cast<int>(args[0])}; });
}

long wait_with_timeout(const Caller& caller, const Syscall& call,
                       long (*wait)(const Caller&, const sys::Args&, const Timeout&)) {
  const auto [index, type, gets_remainder] = guest::timeout_argument(call.number).value();
  const uint64_t argument = call.args[index];
  if (type == abi::Type::Milliseconds) return wait(caller, call.args, milliseconds(argument));
  const Timeout timeout = type == abi::Type::Timespec ? read_timespec(argument) : read_timeval(argument);
  const Nanos start = caller.run.now;
  const long result = wait(caller, call.args, timeout);
  if (!gets_remainder || !timeout || *timeout == kNever || *timeout == 0) return result;
  const Nanos left = *timeout - std::min(*timeout, caller.run.now - start);
  type == abi::Type::Timespec ? store(argument, timespec_of(left)) : store(argument, timeval_of(left));
  return result;
}

// Whether the process that holds up the caller is in turn held up by it, through however many others.
bool is_deadlocked(const Caller& caller) {
  constexpr int kMaxChain = 10;
  int pid = caller.task.awaited_pid;
  for (int i = 0; i < kMaxChain && pid > 0 && pid != caller.task.pid; i++) {
    const auto next = std::ranges::find_if(caller.run.tasks(), [&](const Task& task) {
      return task.state == Task::State::Waiting && task.pid == pid && task.wait.object == kRecordLocks;
    });
    pid = next != caller.run.tasks().end() ? next->awaited_pid : 0;
  }
  return pid == caller.task.pid;
}

// Any other process may hold the lock.
long await_lock(const Caller& caller, Syscall call, uint64_t command) {
  call.args[1] = command;
  const bool is_record_lock = call.number == SYS_fcntl && command == F_SETLK;
  const auto attempt = [&]() -> Answer {
    const long result = caller.forward(call);
    if (result != -EAGAIN && result != -EACCES) return result;
    auto lock = is_record_lock ? engine::read_guest<struct flock>({call.args[2]}) : std::nullopt;
    caller.task.awaited_pid =
        lock && sys::call(SYS_fcntl, call.args[0], F_GETLK, &*lock) == 0 && lock->l_type != F_UNLCK
            ? lock->l_pid
            : 0;
    return std::nullopt;
  };
  if (const Answer answer = attempt()) return *answer;
  if (is_deadlocked(caller)) {
    // The others may not have tried since a lock was released.
    serve_waiters(caller, kRecordLocks);
    if (const Answer answer = attempt()) return *answer;
    if (is_deadlocked(caller)) return -EDEADLK;
  }
  const Wait wait{.retries = true, .is_outside = true, .object = is_record_lock ? kRecordLocks : IpcObject{}};
  return wait_and_retry(caller, {wait, OnSignal::MayRestart}, attempt);
}

// The kernel's error for the signal mask of ppoll and its kin, or 0.
long check_mask(const Caller& caller, const Syscall& call) {
  const guest::MaskArgument mask = guest::mask_argument(call);
  if (mask.address.raw == 0) return mask.is_unreadable ? -EFAULT : 0;
  return mask.size != sizeof(abi::SigSet) ? -EINVAL : caller.thread.signals.waiting_mask ? 0 : -EFAULT;
}

}  // namespace

Answer readiness_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  if (const long error = guest::timeout_argument(call.number) ? check_mask(caller, call) : 0; error < 0)
    return error;
  switch (call.number) {
    case SYS_poll:
    case SYS_ppoll: return wait_with_timeout(caller, call, poll);
    case SYS_select:
    case SYS_pselect6: return wait_with_timeout(caller, call, select);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return wait_with_timeout(caller, call, epoll);
    case SYS_flock:
      return (args[1] & LOCK_NB) != 0 ? caller.forward(call) : await_lock(caller, call, args[1] | LOCK_NB);
    case SYS_fcntl:
      if (static_cast<int>(args[1]) == F_SETLKW) return await_lock(caller, call, F_SETLK);
      if (static_cast<int>(args[1]) == F_OFD_SETLKW) return await_lock(caller, call, F_OFD_SETLK);
      return std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
