// The kernel waits on an event's poll notifier. What it finds there is then replaced by the event's own
// state.
#include <poll.h>
#include <sys/epoll.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/syscalls.h"
#include "runtime/tools/serve/waiting.h"

namespace skidless::serve {
namespace {

using Watch = FdTable::EpollWatch;

constexpr uint64_t kMaxDescriptors = 1 << 20;

short status_of(const Event& event) {
  if (event.ring == nullptr || event.has_ended()) return POLLHUP;
  return event.ring->readable ? POLLIN : 0;
}

// Returns whether it is an event.
bool before_waiting(const LockedCaller& locked, int fd) {
  Event* event = locked.served_event_at(fd);
  if (event == nullptr) return false;
  event->is_polled = true;
  if (status_of(*event) != 0) wake_pollers(*event);
  return true;
}

// For an event whose descriptor has become readable. Polling clears POLLIN.
short take_status(const LockedCaller& locked, int fd) {
  const Event* event = locked.served_event_at(fd);
  if (event == nullptr) return POLLNVAL;
  const short status = status_of(*event);
  if (status == POLLHUP) return status;
  poll_notifier::clear(fd);
  event->ring->readable = false;
  return status;
}

long poll_once(const Caller& caller, Syscall call, std::vector<pollfd>& asked) {
  std::vector<pollfd> real = asked;
  std::vector<bool> is_event(asked.size());
  {
    LockedCaller locked(caller);
    locked.catch_up(true);
    for (size_t i = 0; i < real.size(); i++) {
      is_event[i] = before_waiting(locked, real[i].fd);
      if (is_event[i]) real[i].events = POLLIN;
    }
  }
  call.args[0] = sys::word(real.data());
  if (const long result = caller.forward(call); result < 0) return result;

  const LockedCaller locked(caller);
  for (size_t i = 0; i < real.size(); i++) {
    asked[i].revents = real[i].revents;
    if (is_event[i] && real[i].revents != 0)
      asked[i].revents =
          static_cast<short>(take_status(locked, real[i].fd) & (asked[i].events | POLLHUP | POLLNVAL));
  }
  return std::ranges::count_if(asked, [](const pollfd& each) { return each.revents != 0; });
}

// One of select's sets, as the guest gave it. The kernel overwrites it with each answer.
class DescriptorSet {
 public:
  // It may be shorter than `count` says, since the kernel stops at the end of the descriptor table.
  DescriptorSet(uint64_t address, size_t count)
      : address_{address}, asked_(address != 0 ? (count + 63) / 64 * 8 : 0) {
    asked_.resize(engine::read_guest_prefix(address_, asked_.data(), asked_.size()));
  }

  bool was_asked(size_t fd) const { return fd / 8 < asked_.size() && (asked_[fd / 8] >> fd % 8 & 1) != 0; }
  bool has(size_t fd) const { return (byte_at(fd / 8) >> fd % 8 & 1) != 0; }
  void remove(size_t fd) const { set_byte(fd / 8, byte_at(fd / 8) & ~(1U << fd % 8)); }
  // After an answer in which nothing was ready, so the kernel has cleared all that it read.
  void ask_again() const {
    for (size_t i = 0; i < asked_.size(); i++) {
      if (asked_[i] != 0 && byte_at(i) == 0) set_byte(i, asked_[i]);
    }
  }

 private:
  uint8_t byte_at(size_t index) const { return engine::read_guest<uint8_t>(address_ + index).value_or(0); }
  void set_byte(size_t index, uint8_t byte) const {
    std::ignore = engine::write_guest(address_ + index, byte);
  }

  GuestAddr address_;
  std::vector<uint8_t> asked_;
};

std::vector<int> events_in(const LockedCaller& locked, const DescriptorSet& readable, size_t count) {
  std::vector<int> events;
  for (const auto& [fd, event] : locked.own.fds.load()->events) {
    if (static_cast<size_t>(fd) < count && readable.was_asked(fd) && before_waiting(locked, fd))
      events.push_back(fd);
  }
  return events;
}

long select_once(const Caller& caller, const Syscall& call, const DescriptorSet& readable, size_t count) {
  std::vector<int> events;
  {
    LockedCaller locked(caller);
    locked.catch_up(true);
    events = events_in(locked, readable, count);
  }
  long ready = caller.forward(call);
  if (ready <= 0) return ready;
  const LockedCaller locked(caller);
  for (const int fd : events) {
    if (!readable.has(fd) || take_status(locked, fd) != 0) continue;
    readable.remove(fd);
    ready--;
  }
  return ready;
}

// Whatever the guest asks for, it hears of a hangup, and for that too the poll notifier becomes readable.
long watch_notifier(const LockedCaller& locked, const Watch& watch, int operation) {
  epoll_event real{(watch.events | EPOLLIN) & ~uint32_t{EPOLLEXCLUSIVE}, {.u64 = watch.data}};
  return locked.forward_now(
      {SYS_epoll_ctl,
       {sys::word(watch.epoll_fd), sys::word(operation), sys::word(watch.fd), sys::word(&real)}});
}

// Several descriptors can have the same data. `others` are those that no answer has been matched to yet.
std::optional<Watch> take_watch(const LockedCaller& locked, std::vector<Watch>& others, uint64_t data) {
  const auto has_data = [&](const Watch& watch) { return watch.data == data; };
  auto found = std::ranges::find_if(others, [&](const Watch& watch) {
    const Event* event = has_data(watch) ? locked.served_event_at(watch.fd) : nullptr;
    return event != nullptr && status_of(*event) != 0;
  });
  if (found == others.end()) found = std::ranges::find_if(others, has_data);
  if (found == others.end()) return std::nullopt;
  const Watch watch = *found;
  others.erase(found);
  return watch;
}

std::vector<Watch> watches_of(const LockedCaller& locked, int epoll_fd) {
  std::vector<Watch> watches;
  for (const Watch& watch : locked.own.fds.load()->watches) {
    if (watch.epoll_fd == epoll_fd) watches.push_back(watch);
  }
  return watches;
}

long epoll_wait_once(const Caller& caller, const Syscall& call) {
  const long count = caller.forward(call);
  if (count <= 0 || !caller.holds_events()) return count;
  std::vector<epoll_event> found(count);
  if (!engine::read_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))) return count;
  {
    const LockedCaller locked(caller);
    std::vector<Watch> watches = watches_of(locked, static_cast<int>(call.args[0]));
    for (epoll_event& each : found) {
      const auto watch = take_watch(locked, watches, each.data.u64);
      if (!watch) continue;
      each.events =
          static_cast<uint16_t>(take_status(locked, watch->fd)) & (watch->events | EPOLLHUP) & ~POLLNVAL;
      if (each.events == 0 && (watch->events & EPOLLONESHOT) != 0)
        watch_notifier(locked, *watch, EPOLL_CTL_MOD);
    }
  }
  std::erase_if(found, [](const epoll_event& each) { return each.events == 0; });
  return engine::write_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))
             ? std::ssize(found)
             : -EFAULT;
}

}  // namespace

long sys_poll(const Caller& caller, const Syscall& call) {
  const uint64_t count = call.args[1] & UINT32_MAX;
  if (!caller.holds_events() || count > kMaxDescriptors) return caller.forward(call);
  std::vector<pollfd> asked(count);
  const auto timeout = Timeout::of(call);
  if (!timeout || !engine::read_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ||
      std::ranges::none_of(asked, [&](const pollfd& each) { return caller.is_served(each.fd); })) {
    return caller.forward(call);
  }
  const long result = wait_for_events(caller, call, *timeout,
                                      [&](const Syscall& once) { return poll_once(caller, once, asked); });
  if (result < 0) return result;
  return engine::write_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ? result : -EFAULT;
}

long sys_select(const Caller& caller, const Syscall& call) {
  if (!caller.holds_events() || static_cast<int>(call.args[0]) < 0) return caller.forward(call);
  const size_t count = std::min<size_t>(static_cast<int>(call.args[0]), kMaxDescriptors);
  const std::array<DescriptorSet, 3> sets{
      {{call.args[1], count}, {call.args[2], count}, {call.args[3], count}}};
  const auto timeout = Timeout::of(call);
  if (!timeout || events_in(LockedCaller(caller), sets[0], count).empty()) return caller.forward(call);
  bool is_first = true;
  return wait_for_events(caller, call, *timeout, [&](const Syscall& once) {
    if (!std::exchange(is_first, false)) {
      for (const DescriptorSet& set : sets) set.ask_again();
    }
    return select_once(caller, once, sets[0], count);
  });
}

long sys_epoll_ctl(const Caller& caller, const Syscall& call) {
  if (caller.is_served(call.args[0])) return -EINVAL;
  if (!caller.is_served(call.args[2])) return caller.forward(call);
  const auto operation = static_cast<int>(call.args[1]);
  const auto wanted =
      operation == EPOLL_CTL_DEL ? epoll_event{} : engine::read_guest<epoll_event>({call.args[3]});
  if (!wanted) return -EFAULT;
  const Watch watch{static_cast<int>(call.args[0]), static_cast<int>(call.args[2]), wanted->data.u64,
                    wanted->events};
  const LockedCaller locked(caller);
  if (const long error = watch_notifier(locked, watch, operation); error < 0) {
    // If the set is sound, the kernel has balked at the number of paths from the eventfd to a waiter.
    if (error == -EINVAL && operation == EPOLL_CTL_ADD &&
        watch_notifier(locked, watch, EPOLL_CTL_DEL) == -ENOENT)
      locked.thread.machine.refuse("another event in an epoll set", "a run can have 500 in all; use poll");
    return error;
  }
  auto& watches = locked.own.fds.load()->watches;
  watches.erase_if([&](const Watch& each) { return each.epoll_fd == watch.epoll_fd && each.fd == watch.fd; });
  if (operation != EPOLL_CTL_DEL && before_waiting(locked, watch.fd)) watches.push_back(watch);
  return 0;
}

long sys_epoll_wait(const Caller& caller, const Syscall& call) {
  if (caller.is_served(call.args[0])) return -EINVAL;
  const auto timeout = Timeout::of(call);
  if (!timeout) return caller.forward(call);
  const auto wait_once = [&](const Syscall& once) { return epoll_wait_once(caller, once); };
  const auto has_events = [&] {
    if (!caller.holds_events()) return false;
    LockedCaller locked(caller);
    locked.catch_up(true);
    return !watches_of(locked, static_cast<int>(call.args[0])).empty();
  };
  if (has_events()) return wait_for_events(caller, call, *timeout, wait_once);
  // Another thread may add one meanwhile.
  const long result = wait_once(call);
  if (result != 0 || timeout->left() == 0) return result;
  const long rest = wait_for_events(caller, call, *timeout, wait_once);
  return rest == guest::kNotStarted ? -EINTR : rest;
}

}  // namespace skidless::serve
