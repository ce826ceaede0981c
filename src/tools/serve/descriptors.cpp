// Follows an event's descriptors through a process and between processes.
#include <fmt/core.h>
#include <linux/close_range.h>
#include <sys/socket.h>

#include <cstring>

#include "tools/serve/calls.h"
#include "tools/serve/doorbell.h"
#include "tools/serve/events.h"
#include "tools/serve/tables.h"
#include "x86/guest_memory.h"

namespace skidless::serve {
namespace {

void unshare_table(Visit& visit) { leave(visit, visit.own.fds.exchange(copy_of(*visit.own.fds))); }

void note_duplicate(const Caller& caller, uint64_t original, long copy) {
  if (copy < 0 || copy == static_cast<int>(original) ||
      (!caller.may_be_event(original) && !caller.may_be_event(copy)))
    return;
  Visit visit(caller);
  visit.catch_up(true);
  if (Event* event = visit.event_at(original)) {
    hold_descriptor(visit, static_cast<int>(copy), *event);
  } else {
    drop_descriptors(visit, copy, copy);
  }
}

// The socket keeps the owner and the signal, and checks them. It must not signal by itself.
long set_signal_route(Visit& visit, Event& event, Call call) {
  const auto fd = static_cast<int>(call.args[0]);
  const auto command = static_cast<int>(call.args[1]);
  const bool async = (call.args[2] & O_ASYNC) != 0;
  if (command == F_SETFL) call.args[2] &= ~uint64_t{O_ASYNC};
  const long result = visit.forward_now(call);
  SignalRoute& route = event.route;
  if (result < 0) return result;
  if (command == F_GETFL) return result | (route.enabled ? O_ASYNC : 0);
  if (command == F_SETFL) {
    if (async && !route.enabled) route.fd = fd;
    route.enabled = async;
  } else if (command == F_SETSIG) {
    route.signal = static_cast<int>(call.args[2]);
  } else {
    sys::call(SYS_fcntl, fd, F_GETOWN_EX, &route.owner);
    route.pid_space = visit.context.self.pid_space;
  }
  return result;
}

std::vector<int> descriptors_in_message(GuestAddr address) {
  constexpr size_t kMostControlBytes = 64 * kKiB;
  std::vector<int> fds;
  auto message = x86::read_guest<msghdr>(address);
  if (!message || message->msg_controllen == 0 || message->msg_controllen > kMostControlBytes) return fds;
  std::vector<std::byte> control(message->msg_controllen);
  if (!x86::read_guest({sys::word(message->msg_control)}, control.data(), control.size())) return fds;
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

void end_journey(Visit& visit, Event& event) {
  if (event.in_messages == 0) return;
  event.in_messages--;
  release(visit, event);
}

void note_received(const Caller& caller, int fd, bool by_message) {
  const auto id = doorbell::event_id_of(fd);
  if (!id) return;
  Visit visit(caller);
  Event* event = find_or_null(visit.world.events, *id);
  if (event == nullptr) return;
  hold_descriptor(visit, fd, *event);
  if (by_message) end_journey(visit, *event);
}

}  // namespace

// The entries go first: once the kernel has closed a number, another thread can be given it.
long close_call(const Caller& caller, const Call& call) {
  const bool is_range = call.number == SYS_close_range;
  const uint64_t flags = is_range ? call.args[2] : 0;
  const bool concerns_us = is_range ? caller.holds_events() || (flags & CLOSE_RANGE_UNSHARE) != 0
                                    : caller.may_be_event(call.args[0]);
  if (!concerns_us || (flags & ~uint64_t{CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC}) != 0)
    return caller.forward(call);
  {
    Visit visit(caller);
    visit.catch_up(true);
    if ((flags & CLOSE_RANGE_UNSHARE) != 0) unshare_table(visit);
    if ((flags & CLOSE_RANGE_CLOEXEC) == 0)
      drop_descriptors(visit, call.args[0], call.args[is_range ? 1 : 0]);
  }
  return caller.forward_now(call);
}

long dup_call(const Caller& caller, const Call& call) {
  const long copy = caller.forward(call);
  note_duplicate(caller, call.args[0], copy);
  return copy;
}

long fcntl_call(const Caller& caller, const Call& call) {
  const auto command = static_cast<int>(call.args[1]);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return dup_call(caller, call);
  const bool is_about_signals = command == F_GETFL || command == F_SETFL || command == F_SETOWN ||
                                command == F_SETOWN_EX || command == F_SETSIG;
  if (is_about_signals && caller.may_be_event(call.args[0])) {
    Visit visit(caller);
    if (Event* event = visit.event_at(call.args[0]); event != nullptr && !event->is_kernels)
      return set_signal_route(visit, *event, call);
  }
  return caller.forward(call);
}

long write_call(const Caller& caller, const Call& call) {
  if (caller.may_be_event(call.args[0]) &&
      Visit(caller, Visit::Purpose::Read).event_at(call.args[0]) != nullptr)
    return -EINVAL;
  return caller.forward(call);
}

long unshare_call(const Caller& caller, const Call& call) {
  const long result = caller.forward(call);
  if (result != 0 || (call.args[0] & CLONE_FILES) == 0) return result;
  Visit visit(caller);
  unshare_table(visit);
  return 0;
}

long sendmsg_call(const Caller& caller, const Call& call) {
  std::vector<uint64_t> travelling;
  for (const int fd : caller.holds_events() ? descriptors_in_message({call.args[1]}) : std::vector<int>{}) {
    const Visit visit(caller);
    Event* event = visit.event_at(fd);
    if (event == nullptr || event->is_kernels) continue;
    event->references++;
    event->in_messages++;
    travelling.push_back(event->id);
  }
  const long result = caller.forward(call);
  if (result >= 0) return result;
  for (const uint64_t id : travelling) {
    Visit visit(caller);
    if (Event* event = find_or_null(visit.world.events, id)) end_journey(visit, *event);
  }
  return result;
}

long recvmsg_call(const Caller& caller, const Call& call) {
  const long result = caller.forward(call);
  if (result < 0) return result;
  for (const int fd : descriptors_in_message({call.args[1]}))
    note_received(caller, fd, (call.args[2] & MSG_PEEK) == 0);
  return result;
}

long pidfd_getfd_call(const Caller& caller, const Call& call) {
  const long fd = caller.forward(call);
  if (fd >= 0) note_received(caller, static_cast<int>(fd), false);
  return fd;
}

long readlink_call(const Caller& caller, const Call& call, size_t buffer) {
  constexpr std::string_view kLink = "anon_inode:[perf_event]";
  const long size = caller.forward(call);
  if (size <= 0 || size > static_cast<long>(kLink.size()) || !caller.holds_events()) return size;
  const auto link = x86::read_guest_string({call.args[buffer]}, size);
  const Visit visit(caller, Visit::Purpose::Read);
  for (const auto& [fd, event] : visit.own.fds.load()->events) {
    if (link != fmt::format("socket:[{}]", event->inode)) continue;
    const size_t length = std::min<size_t>(kLink.size(), call.args[buffer + 1]);
    return x86::write_guest({call.args[buffer]}, kLink.data(), length) ? static_cast<long>(length) : -EFAULT;
  }
  return size;
}

}  // namespace skidless::serve
