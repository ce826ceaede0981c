#include "guest/calls/own_fds.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "guest/lifeline.h"
#include "guest/thread.h"

namespace skidless::guest {
namespace {

// A higher number would grow the descriptor table, which every fork copies.
constexpr rlim_t kUsualLimit = 1024;

// Just above the guest's limit if that is low, so that it can open as many files as natively.
long duplicate_high(Thread& thread, int fd) {
  rlimit limit{};
  thread.call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur <= kUsualLimit && limit.rlim_cur < limit.rlim_max) {
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    thread.call(SYS_setrlimit, RLIMIT_NOFILE, &raised);
    const long copy = thread.call(SYS_fcntl, fd, F_DUPFD, limit.rlim_cur);
    thread.call(SYS_setrlimit, RLIMIT_NOFILE, &limit);
    if (copy >= 0) return copy;
  }
  long copy = -EMFILE;
  for (rlim_t from = std::min(limit.rlim_cur, kUsualLimit); copy < 0 && from > OwnFds::kCount; from--) {
    copy = thread.call(SYS_fcntl, fd, F_DUPFD, from - OwnFds::kCount);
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

bool OwnFds::adopt(Thread& thread, OwnFd which, int fd) {
  std::optional<LifelineGuard> guard;
  if (which == OwnFd::Lifeline) guard.emplace(thread);
  const int before = get(which);
  if (before >= 0 && before != fd) thread.call(SYS_close, before);
  const long moved = duplicate_high(thread, fd);
  if (moved < 0) return false;
  fds_[static_cast<size_t>(which)] = static_cast<int>(moved);
  thread.call(SYS_close, fd);
  return true;
}

bool OwnFds::vacate(Thread& thread, int fd) {
  const Numbers own = numbers();
  const auto* found = std::ranges::find(own, fd);
  return found == own.end() || adopt(thread, static_cast<OwnFd>(found - own.begin()), fd);
}

void OwnFds::set_close_on_exec(Thread& thread, bool closes) const {
  for (const int fd : numbers()) {
    if (fd >= 0) thread.call(SYS_fcntl, fd, F_SETFD, closes ? FD_CLOEXEC : 0);
  }
}

}  // namespace skidless::guest
