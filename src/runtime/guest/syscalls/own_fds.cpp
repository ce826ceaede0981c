#include "runtime/guest/syscalls/own_fds.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/lifted_limit.h"
#include "runtime/guest/liveness_lock.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {
namespace {

// A higher number would grow the descriptor table, which every fork copies.
constexpr rlim_t kUsualLimit = 1024;
constexpr rlim_t kHighestLimitToPass = 4096;

rlimit descriptor_limit() {
  rlimit limit{};
  sys::call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  return limit;
}

bool is_within(const rlimit& limit, int fd) { return fd >= 0 && static_cast<rlim_t>(fd) < limit.rlim_cur; }

bool has_room_above(const rlimit& limit) {
  return limit.rlim_cur <= kHighestLimitToPass && limit.rlim_cur < limit.rlim_max;
}

// Just above the guest's limit if that is low, so that it can open as many files as natively.
long duplicate_high(Thread& thread, int fd, bool at_any_height) {
  const rlimit limit = descriptor_limit();
  const LiftedLimit spare(RLIMIT_NOFILE);
  if (at_any_height || has_room_above(limit)) {
    const long copy = thread.syscall(SYS_fcntl, fd, F_DUPFD, limit.rlim_cur);
    if (copy >= 0) return copy;
  }
  long copy = -EMFILE;
  for (rlim_t from = std::min(limit.rlim_cur, kUsualLimit); copy < 0 && from > OwnFds::kCount; from--) {
    copy = thread.syscall(SYS_fcntl, fd, F_DUPFD, from - OwnFds::kCount);
  }
  return copy;
}

}  // namespace

OwnFds::OwnFds(const Numbers& numbers) { std::ranges::copy(numbers, fds_.begin()); }

OwnFds::Numbers OwnFds::numbers() const {
  Numbers numbers{};
  std::ranges::copy(fds_, numbers.begin());
  return numbers;
}

bool OwnFds::contains(int fd) const {
  return fd >= 0 && std::ranges::any_of(fds_, [&](const std::atomic<int>& own) {
           return own.load(std::memory_order_relaxed) == fd;
         });
}

bool OwnFds::adopt(Thread& thread, OwnFd which, int fd, bool at_any_height) {
  std::optional<LivenessLockGuard> guard;
  if (which == OwnFd::LivenessLock) guard.emplace(thread);
  const int before = get(which);
  if (before >= 0 && before != fd) thread.syscall(SYS_close, before);
  const long moved = duplicate_high(thread, fd, at_any_height);
  if (moved < 0) return false;
  fds_[static_cast<size_t>(which)] = static_cast<int>(moved);
  thread.syscall(SYS_close, fd);
  return true;
}

bool OwnFds::vacate(Thread& thread, int fd) {
  const Numbers own = numbers();
  const auto* found = std::ranges::find(own, fd);
  return found == own.end() || adopt(thread, static_cast<OwnFd>(found - own.begin()), fd);
}

void OwnFds::follow_limit(Thread& thread) {
  const rlimit limit = descriptor_limit();
  for (const int fd : numbers()) {
    if (is_within(limit, fd) && (has_room_above(limit) || static_cast<rlim_t>(fd) + kCount < kUsualLimit))
      vacate(thread, fd);
  }
}

size_t OwnFds::count_within_limit() const {
  const rlimit limit = descriptor_limit();
  return std::ranges::count_if(numbers(), [&](int fd) { return is_within(limit, fd); });
}

void OwnFds::move_beyond_limit(Thread& thread) {
  const rlimit limit = descriptor_limit();
  for (size_t i = 0; i < kCount && limit.rlim_cur < limit.rlim_max; i++) {
    if (is_within(limit, fds_[i])) adopt(thread, static_cast<OwnFd>(i), fds_[i], true);
  }
}

void OwnFds::set_close_on_exec(Thread& thread, bool closes) const {
  for (const int fd : numbers()) {
    if (fd >= 0) thread.syscall(SYS_fcntl, fd, F_SETFD, closes ? FD_CLOEXEC : 0);
  }
}

}  // namespace skidless::guest
