// Follows an event's descriptors through a process and between processes.
#include <fmt/core.h>
#include <sys/socket.h>

#include <climits>
#include <cstring>

#include "base/number.h"
#include "base/text.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/syscalls/fd_table.h"
#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/syscalls.h"
#include "runtime/tools/serve/tables.h"

namespace skidless::serve {
namespace {

// The caller's FdTable, for guest::follow.
struct CallersTable {
  const Caller& caller;
  bool has_closed = false;

  void unshare() const {
    LockedCaller locked(caller);
    unshare_descriptors(locked);
  }
  void close(uint32_t first, uint32_t last) {
    has_closed = first == last ? caller.may_be_event(first) : caller.holds_events();
    if (!has_closed) return;
    LockedCaller locked(caller);
    locked.catch_up(true);
    drop_descriptors(locked, first, last);
  }
  void duplicate(int original, int copy) const {
    if (!caller.holds_events()) return;
    LockedCaller locked(caller);
    locked.catch_up(true);
    drop_descriptors(locked, copy, copy);
    if (Event* event = locked.event_at(original)) hold_descriptor(locked, copy, *event);
    auto& watches = locked.own.fds.load()->watches;
    for (FdTable::EpollWatch watch : std::vector(watches.begin(), watches.end())) {
      if (std::exchange(watch.epoll_fd, copy) == original) watches.push_back(watch);
    }
  }
};

// The poll notifier keeps the owner and the signal, and checks them. It must not signal by itself.
long set_signal_route(LockedCaller& locked, Event& event, Syscall call) {
  const auto fd = static_cast<int>(call.args[0]);
  const auto command = static_cast<int>(call.args[1]);
  const bool async = (call.args[2] & O_ASYNC) != 0;
  if (command == F_SETFL) call.args[2] = (call.args[2] & ~uint64_t{O_ASYNC}) | poll_notifier::kMark;
  const long result = locked.forward_now(call);
  SignalRoute& route = event.route.edit();
  if (result < 0) return result;
  if (command == F_GETFL) return (result & ~poll_notifier::kMark) | (route.enabled ? O_ASYNC : 0);
  if (command == F_SETFL) {
    if (async && !route.enabled) route.fd = fd;
    route.enabled = async;
  } else if (command == F_SETSIG) {
    route.signal = static_cast<int>(call.args[2]);
  } else {
    sys::call(SYS_fcntl, fd, F_GETOWN_EX, &route.owner);
    route.pid_space = locked.context.self.pid_space;
  }
  return result;
}

std::vector<int> descriptors_in_message(GuestAddr address) {
  constexpr size_t kMaxControlBytes = 64 * kKiB;
  std::vector<int> fds;
  auto message = engine::read_guest<msghdr>(address);
  if (!message || message->msg_controllen == 0 || message->msg_controllen > kMaxControlBytes) return fds;
  std::vector<std::byte> control(message->msg_controllen);
  if (!engine::read_guest({sys::word(message->msg_control)}, control.data(), control.size())) return fds;
  for (size_t at = 0; at + sizeof(cmsghdr) <= control.size();) {
    cmsghdr header{};
    std::memcpy(&header, &control[at], sizeof header);
    if (header.cmsg_len < sizeof header || header.cmsg_len > control.size() - at) break;
    const bool has_descriptors = header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS;
    for (size_t offset = sizeof header; has_descriptors && offset + sizeof(int) <= header.cmsg_len;
         offset += sizeof(int)) {
      std::memcpy(&fds.emplace_back(), &control[at + offset], sizeof(int));
    }
    at += CMSG_ALIGN(header.cmsg_len);
  }
  return fds;
}

void end_journey(LockedCaller& locked, Event& event) {
  if (event.in_messages == 0) return;
  event.in_messages.edit()--;
  release(locked, event);
}

void note_received(const Caller& caller, int fd, bool by_message) {
  if (!poll_notifier::may_be_one(fd)) return;
  LockedCaller locked(caller);
  const auto id = poll_notifier::event_id_of(locked.thread, fd);
  Event* event = id ? locked.run.events.find(*id) : nullptr;
  if (event == nullptr) return;
  hold_descriptor(locked, fd, *event);
  if (by_message) end_journey(locked, *event);
}

// Whether the path leads to one of the caller's own links in /proc, and that to a served event.
bool names_served_event(const Caller& caller, int directory, GuestAddr address) {
  const std::string path = engine::read_guest_string(address, PATH_MAX).value_or("");
  const auto fd = parse_number<int>(base_name(path));
  struct stat link {};
  if (!fd || !caller.is_served(*fd) ||
      sys::call(SYS_newfstatat, directory, path.c_str(), &link, AT_SYMLINK_NOFOLLOW) < 0)
    return false;
  return std::ranges::any_of(std::array{"self", "thread-self"}, [&](const char* self) {
    struct stat own {};
    return sys::call(SYS_lstat, fmt::format("/proc/{}/fd/{}", self, *fd).c_str(), &own) == 0 &&
           own.st_dev == link.st_dev && own.st_ino == link.st_ino;
  });
}

}  // namespace

long change_descriptors(const Caller& caller, const Syscall& call, const guest::DescriptorChange& change) {
  CallersTable table{caller};
  return guest::follow(table, change,
                       [&] { return table.has_closed ? caller.forward_now(call) : caller.forward(call); });
}

long sys_fcntl(const Caller& caller, const Syscall& call) {
  const auto command = static_cast<int>(call.args[1]);
  const bool is_about_signals = command == F_GETFL || command == F_SETFL || command == F_SETOWN ||
                                command == F_SETOWN_EX || command == F_SETSIG;
  if (is_about_signals && caller.may_be_event(call.args[0])) {
    LockedCaller locked(caller);
    if (Event* event = locked.event_at(call.args[0]); event != nullptr && !event->is_kernels)
      return set_signal_route(locked, *event, call);
  }
  return caller.forward(call);
}

long sys_write(const Caller& caller, const Syscall& call) {
  if (caller.may_be_event(call.args[0]) &&
      LockedCaller(caller, LockedCaller::Purpose::Read).event_at(call.args[0]) != nullptr)
    return -EINVAL;
  return caller.forward(call);
}

long sys_lseek(const Caller& caller, const Syscall& call) {
  return caller.is_served(call.args[0]) ? -ESPIPE : caller.forward(call);
}

long sys_sendmsg(const Caller& caller, const Syscall& call) {
  std::vector<uint64_t> travelling;
  for (const int fd : caller.holds_events() ? descriptors_in_message({call.args[1]}) : std::vector<int>{}) {
    const LockedCaller locked(caller);
    Event* event = locked.event_at(fd);
    if (event == nullptr || event->is_kernels) continue;
    event->references.edit()++;
    event->in_messages.edit()++;
    travelling.push_back(event->id);
  }
  const long result = caller.forward(call);
  if (result >= 0) return result;
  for (const uint64_t id : travelling) {
    LockedCaller locked(caller);
    if (Event* event = locked.run.events.find(id)) end_journey(locked, *event);
  }
  return result;
}

long sys_recvmsg(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (result < 0) return result;
  for (const int fd : descriptors_in_message({call.args[1]}))
    note_received(caller, fd, (call.args[2] & MSG_PEEK) == 0);
  return result;
}

long sys_pidfd_getfd(const Caller& caller, const Syscall& call) {
  const long fd = caller.forward(call);
  if (fd >= 0) note_received(caller, static_cast<int>(fd), false);
  return fd;
}

long sys_readlink(const Caller& caller, const Syscall& call) {
  constexpr std::string_view kLink = "anon_inode:[perf_event]";
  const size_t path = call.number == SYS_readlinkat ? 1 : 0;
  const long size = caller.forward(call);
  if (size <= 0 || !caller.holds_events() ||
      !names_served_event(caller, path == 0 ? AT_FDCWD : static_cast<int>(call.args[0]), {call.args[path]})) {
    return size;
  }
  const size_t length = std::min<size_t>(kLink.size(), static_cast<int>(call.args[path + 2]));
  return engine::write_guest({call.args[path + 1]}, kLink.data(), length) ? static_cast<long>(length)
                                                                          : -EFAULT;
}

}  // namespace skidless::serve
