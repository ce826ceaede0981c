// The kernel waits on an event's doorbell. What it finds there is then replaced by the event's own state.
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

constexpr uint64_t kMostDescriptors = 1 << 20;

short status_of(const Event& event) {
  if (event.ring == nullptr || event.has_ended()) return POLLHUP;
  return event.ring->readable ? POLLIN : 0;
}

// Returns whether it is an event.
bool before_waiting(const Visit& visit, int fd) {
  Event* event = visit.served_event_at(fd);
  if (event == nullptr) return false;
  event->is_polled = true;
  if (status_of(*event) != 0) wake_pollers(*event);
  return true;
}

// For an event whose doorbell has rung. Polling clears POLLIN.
short take_status(const Visit& visit, int fd) {
  const Event* event = visit.served_event_at(fd);
  if (event == nullptr) return POLLNVAL;
  const short status = status_of(*event);
  if (status == POLLHUP) return status;
  doorbell::silence(fd);
  event->ring->readable = false;
  return status;
}

long poll_once(const Caller& caller, Call call, std::vector<pollfd>& asked) {
  std::vector<pollfd> real = asked;
  std::vector<bool> is_event(asked.size());
  {
    Visit visit(caller);
    visit.catch_up(true);
    for (size_t i = 0; i < real.size(); i++) {
      is_event[i] = before_waiting(visit, real[i].fd);
      if (is_event[i]) real[i].events = POLLIN;
    }
  }
  call.args[0] = sys::word(real.data());
  if (const long result = caller.forward(call); result < 0) return result;

  const Visit visit(caller);
  for (size_t i = 0; i < real.size(); i++) {
    asked[i].revents = real[i].revents;
    if (is_event[i] && real[i].revents != 0)
      asked[i].revents =
          static_cast<short>(take_status(visit, real[i].fd) & (asked[i].events | POLLHUP | POLLNVAL));
  }
  return std::ranges::count_if(asked, [](const pollfd& each) { return each.revents != 0; });
}

// One of select's sets, as the guest gave it. The kernel overwrites it with each answer.
class DescriptorSet {
 public:
  // It may be shorter than `count` says, since the kernel stops at the end of the descriptor table.
  DescriptorSet(uint64_t address, size_t count)
      : address_{address}, asked_(address != 0 ? (count + 63) / 64 * 8 : 0) {
    asked_.resize(x86::read_guest_prefix(address_, asked_.data(), asked_.size()));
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
  uint8_t byte_at(size_t index) const { return x86::read_guest<uint8_t>(address_ + index).value_or(0); }
  void set_byte(size_t index, uint8_t byte) const { std::ignore = x86::write_guest(address_ + index, byte); }

  GuestAddr address_;
  std::vector<uint8_t> asked_;
};

std::vector<int> events_in(const Visit& visit, const DescriptorSet& readable, size_t count) {
  std::vector<int> events;
  for (const auto& [fd, event] : visit.own.fds.load()->events) {
    if (static_cast<size_t>(fd) < count && readable.was_asked(fd) && before_waiting(visit, fd))
      events.push_back(fd);
  }
  return events;
}

long select_once(const Caller& caller, const Call& call, const DescriptorSet& readable, size_t count) {
  std::vector<int> events;
  {
    Visit visit(caller);
    visit.catch_up(true);
    events = events_in(visit, readable, count);
  }
  long ready = caller.forward(call);
  if (ready <= 0) return ready;
  const Visit visit(caller);
  for (const int fd : events) {
    if (!readable.has(fd) || take_status(visit, fd) != 0) continue;
    readable.remove(fd);
    ready--;
  }
  return ready;
}

// Whatever the guest asks for, it hears of a hangup, and for that too the doorbell becomes readable.
long watch_doorbell(const Visit& visit, const Watch& watch, int operation) {
  epoll_event real{(watch.events | EPOLLIN) & ~uint32_t{EPOLLEXCLUSIVE}, {.u64 = watch.data}};
  return visit.forward_now(
      {SYS_epoll_ctl,
       {sys::word(watch.epoll_fd), sys::word(operation), sys::word(watch.fd), sys::word(&real)}});
}

// Several descriptors can have the same data. `others` are those that no answer has been matched to yet.
std::optional<Watch> take_watch(const Visit& visit, std::vector<Watch>& others, uint64_t data) {
  const auto has_data = [&](const Watch& watch) { return watch.data == data; };
  auto found = std::ranges::find_if(others, [&](const Watch& watch) {
    const Event* event = has_data(watch) ? visit.served_event_at(watch.fd) : nullptr;
    return event != nullptr && status_of(*event) != 0;
  });
  if (found == others.end()) found = std::ranges::find_if(others, has_data);
  if (found == others.end()) return std::nullopt;
  const Watch watch = *found;
  others.erase(found);
  return watch;
}

std::vector<Watch> watches_of(const Visit& visit, int epoll_fd) {
  std::vector<Watch> watches;
  for (const Watch& watch : visit.own.fds.load()->watches) {
    if (watch.epoll_fd == epoll_fd) watches.push_back(watch);
  }
  return watches;
}

long epoll_wait_once(const Caller& caller, const Call& call) {
  const long count = caller.forward(call);
  if (count <= 0 || !caller.holds_events()) return count;
  std::vector<epoll_event> found(count);
  if (!x86::read_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))) return count;
  {
    const Visit visit(caller);
    std::vector<Watch> watches = watches_of(visit, static_cast<int>(call.args[0]));
    for (epoll_event& each : found) {
      const auto watch = take_watch(visit, watches, each.data.u64);
      if (!watch) continue;
      each.events =
          static_cast<uint16_t>(take_status(visit, watch->fd)) & (watch->events | EPOLLHUP) & ~POLLNVAL;
      if (each.events == 0 && (watch->events & EPOLLONESHOT) != 0)
        watch_doorbell(visit, *watch, EPOLL_CTL_MOD);
    }
  }
  std::erase_if(found, [](const epoll_event& each) { return each.events == 0; });
  return x86::write_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))
             ? std::ssize(found)
             : -EFAULT;
}

}  // namespace

long poll_call(const Caller& caller, const Call& call) {
  const uint64_t count = call.args[1] & UINT32_MAX;
  if (!caller.holds_events() || count > kMostDescriptors) return caller.forward(call);
  std::vector<pollfd> asked(count);
  const auto timeout = Timeout::of(call);
  if (!timeout || !x86::read_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ||
      std::ranges::none_of(asked, [&](const pollfd& each) { return caller.is_served(each.fd); })) {
    return caller.forward(call);
  }
  const long result = wait_for_events(caller, call, *timeout,
                                      [&](const Call& once) { return poll_once(caller, once, asked); });
  if (result < 0) return result;
  return x86::write_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ? result : -EFAULT;
}

long select_call(const Caller& caller, const Call& call) {
  if (!caller.holds_events() || static_cast<int>(call.args[0]) < 0) return caller.forward(call);
  const size_t count = std::min<size_t>(static_cast<int>(call.args[0]), kMostDescriptors);
  const std::array<DescriptorSet, 3> sets{
      {{call.args[1], count}, {call.args[2], count}, {call.args[3], count}}};
  const auto timeout = Timeout::of(call);
  if (!timeout || events_in(Visit(caller), sets[0], count).empty()) return caller.forward(call);
  bool is_first = true;
  return wait_for_events(caller, call, *timeout, [&](const Call& once) {
    if (!std::exchange(is_first, false)) {
      for (const DescriptorSet& set : sets) set.ask_again();
    }
    return select_once(caller, once, sets[0], count);
  });
}

long epoll_ctl_call(const Caller& caller, const Call& call) {
  if (caller.is_served(call.args[0])) return -EINVAL;
  if (!caller.is_served(call.args[2])) return caller.forward(call);
  const auto operation = static_cast<int>(call.args[1]);
  const auto wanted =
      operation == EPOLL_CTL_DEL ? epoll_event{} : x86::read_guest<epoll_event>({call.args[3]});
  if (!wanted) return -EFAULT;
  const Watch watch{static_cast<int>(call.args[0]), static_cast<int>(call.args[2]), wanted->data.u64,
                    wanted->events};
  const Visit visit(caller);
  if (const long error = watch_doorbell(visit, watch, operation); error < 0) {
    // If the set is sound, the kernel has balked at the number of paths from the bell to a waiter.
    if (error == -EINVAL && operation == EPOLL_CTL_ADD &&
        watch_doorbell(visit, watch, EPOLL_CTL_DEL) == -ENOENT)
      visit.thread.machine.refuse("another event in an epoll set", "a run can have 500 in all; use poll");
    return error;
  }
  auto& watches = visit.own.fds.load()->watches;
  watches.erase_if([&](const Watch& each) { return each.epoll_fd == watch.epoll_fd && each.fd == watch.fd; });
  if (operation != EPOLL_CTL_DEL && before_waiting(visit, watch.fd)) watches.push_back(watch);
  return 0;
}

long epoll_wait_call(const Caller& caller, const Call& call) {
  if (caller.is_served(call.args[0])) return -EINVAL;
  const auto timeout = Timeout::of(call);
  if (!timeout) return caller.forward(call);
  const auto wait_once = [&](const Call& once) { return epoll_wait_once(caller, once); };
  const auto has_events = [&] {
    if (!caller.holds_events()) return false;
    Visit visit(caller);
    visit.catch_up(true);
    return !watches_of(visit, static_cast<int>(call.args[0])).empty();
  };
  if (has_events()) return wait_for_events(caller, call, *timeout, wait_once);
  // Another thread may add one meanwhile.
  const long result = wait_once(call);
  if (result != 0 || timeout->left() == 0) return result;
  const long rest = wait_for_events(caller, call, *timeout, wait_once);
  return rest == guest::kNotStarted ? -EINTR : rest;
}

}  // namespace skidless::serve
