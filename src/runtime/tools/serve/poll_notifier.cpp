#include "runtime/tools/serve/poll_notifier.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "runtime/tools/serve/shared_memory.h"

namespace skidless::serve::poll_notifier {
namespace {

int event_fd(const guest::Thread& thread) { return thread.own_fds->get(guest::OwnFd::PollNotifier); }

// Another run's events have the same ids.
uint64_t scrambled(uint64_t id) { return id ^ shared_root().settings.run_id; }

std::optional<uint64_t> take_notification(int fd) {
  epoll_event found{};
  if (sys::call(SYS_epoll_wait, fd, &found, 1, 0) != 1) return std::nullopt;
  return scrambled(found.data.u64);
}

}  // namespace

const int kMark = O_APPEND;

bool create_eventfd(guest::Thread& thread) {
  const long fd = thread.syscall(SYS_eventfd2, 0, EFD_NONBLOCK);
  return fd >= 0 && thread.own_fds->adopt(thread, guest::OwnFd::PollNotifier, static_cast<int>(fd));
}

// Nobody reads the count: each write is an edge.
void notify(const guest::Thread& thread) {
  const uint64_t one = 1;
  sys::call(SYS_write, event_fd(thread), &one, sizeof one);
}

long open(const guest::Thread& thread, uint64_t event_id, bool close_on_exec) {
  Fd fd(sys::call(SYS_epoll_create1, close_on_exec ? EPOLL_CLOEXEC : 0));
  if (!fd) return fd.get();
  epoll_event watch{EPOLLIN | EPOLLET, {.u64 = scrambled(event_id)}};
  if (const long error = sys::call(SYS_epoll_ctl, fd.get(), EPOLL_CTL_ADD, event_fd(thread), &watch);
      error < 0)
    return error;
  sys::call(SYS_fcntl, fd.get(), F_SETFL, kMark);
  return fd.release();
}

bool may_be_one(int fd) {
  const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
  return flags >= 0 && (flags & kMark) != 0;
}

std::optional<uint64_t> event_id_of(const guest::Thread& thread, int fd) {
  notify(thread);
  const auto id = take_notification(fd);
  if (id) notify(thread);
  return id;
}

void clear(int fd) { take_notification(fd); }

}  // namespace skidless::serve::poll_notifier
