// The kernel waits on an event's doorbell. What it finds there is then replaced by the event's own state.
#include <poll.h>
#include <sys/epoll.h>

#include "tools/serve/calls.h"
#include "tools/serve/doorbell.h"
#include "tools/serve/output.h"
#include "tools/serve/tasks.h"
#include "x86/guest_memory.h"

namespace skidless::serve {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;
constexpr uint64_t kSecond = 1000 * kMillisecond;
// A thread that is killed rings no bell, so a wait looks for that this often.
constexpr uint64_t kLongestWait = 100 * kMillisecond;
constexpr uint64_t kMostDescriptors = 1 << 20;

Event* served_event(const Visit& visit, int fd) {
  Event* event = visit.event_at(static_cast<uint64_t>(fd));
  return event != nullptr && !event->is_kernels ? event : nullptr;
}

short status_of(const Event& event) {
  if (event.ring == nullptr || event.has_ended()) return POLLHUP;
  return event.ring->readable ? POLLIN : 0;
}

// Returns whether it is an event.
bool before_waiting(Visit& visit, int fd) {
  Event* event = served_event(visit, fd);
  if (event == nullptr) return false;
  event->is_polled = true;
  if (status_of(*event) != 0) wake_pollers(*event);
  return true;
}

// Polling clears POLLIN.
short take_status(const Visit& visit, int fd) {
  const Event* event = served_event(visit, fd);
  if (event == nullptr) return POLLNVAL;
  const short status = status_of(*event);
  if (status == POLLHUP) return status;
  doorbell::silence(fd);
  event->ring->readable = false;
  return status;
}

// In nanoseconds. There is none if the kernel would refuse it.
std::optional<uint64_t> timeout_of(const Call& call) {
  if (call.number == SYS_poll) {
    const auto milliseconds = static_cast<int>(call.args[2]);
    return milliseconds < 0 ? UINT64_MAX : static_cast<uint64_t>(milliseconds) * kMillisecond;
  }
  if (call.args[2] == 0) return UINT64_MAX;
  const auto time = x86::read_guest<timespec>({call.args[2]});
  if (!time || time->tv_sec < 0 || static_cast<uint64_t>(time->tv_nsec) >= kSecond) return std::nullopt;
  return std::min<uint64_t>(time->tv_sec, UINT32_MAX) * kSecond + static_cast<uint64_t>(time->tv_nsec);
}

// One wait of at most kLongestWait. There is no result if none of the descriptors is an event.
std::optional<long> poll_once(const Caller& caller, const Call& call, std::vector<pollfd>& asked,
                              uint64_t timeout) {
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
  if (std::ranges::count(is_event, true) == 0) return std::nullopt;
  timespec wait{.tv_nsec = static_cast<long>(std::min(timeout, kLongestWait))};
  const uint64_t mask = call.number == SYS_ppoll ? call.args[3] : 0;
  const long result = caller.forward(
      {SYS_ppoll, {sys::word(real.data()), real.size(), sys::word(&wait), mask, call.args[4]}});
  if (result < 0) return result;

  Visit visit(caller);
  if (result == 0 && timeout != 0) bury_all_that_are_gone(visit);
  for (size_t i = 0; i < real.size(); i++) {
    const auto reported = static_cast<short>(asked[i].events | POLLHUP | POLLNVAL);
    asked[i].revents =
        is_event[i] ? static_cast<short>(take_status(visit, real[i].fd) & reported) : real[i].revents;
  }
  return std::ranges::count_if(asked, [](const pollfd& each) { return each.revents != 0; });
}

bool is_in_set(GuestAddr set, int fd) {
  return (x86::read_guest<uint8_t>(set + fd / 8).value_or(0) >> fd % 8 & 1) != 0;
}

}  // namespace

long poll_call(const Caller& caller, const Call& call) {
  const uint64_t count = call.args[1] & UINT32_MAX;
  if (!caller.holds_events() || count > kMostDescriptors) return caller.forward(call);
  std::vector<pollfd> asked(count);
  const auto timeout = timeout_of(call);
  if (!timeout || !x86::read_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ||
      std::ranges::none_of(asked, [&](const pollfd& each) { return caller.may_be_event(each.fd); })) {
    return caller.forward(call);
  }
  const uint64_t start = read_clock(CLOCK_MONOTONIC);
  for (uint64_t waited = 0;;) {
    const auto result = poll_once(caller, call, asked, *timeout - waited);
    if (!result) return caller.forward(call);
    if (*result < 0) return *result == guest::kNotStarted && waited != 0 ? -EINTR : *result;
    waited = read_clock(CLOCK_MONOTONIC) - start;
    if (*result == 0 && waited < *timeout) continue;
    return x86::write_guest({call.args[0]}, asked.data(), count * sizeof(pollfd)) ? *result : -EFAULT;
  }
}

long select_call(const Caller& caller, const Call& call) {
  const GuestAddr readable{call.args[1]};
  if (!caller.holds_events() || readable.raw == 0) return caller.forward(call);
  std::vector<int> events;
  {
    Visit visit(caller);
    visit.catch_up(true);
    for (const auto& [fd, event] : visit.own.fds.load()->events) {
      if (fd < static_cast<int>(call.args[0]) && is_in_set(readable, fd) && before_waiting(visit, fd))
        events.push_back(fd);
    }
  }
  const long result = caller.forward(call);
  for (const int fd : events) {
    if (result > 0 && is_in_set(readable, fd)) take_status(Visit(caller), fd);
  }
  return result;
}

long epoll_ctl_call(const Caller& caller, const Call& call) {
  const long result = caller.forward(call);
  if (result != 0 || !caller.may_be_event(call.args[2])) return result;
  const auto epoll_fd = static_cast<int>(call.args[0]);
  const auto fd = static_cast<int>(call.args[2]);
  Visit visit(caller);
  auto& watches = visit.own.fds.load()->watches;
  std::erase_if(watches, [&](const FdTable::EpollWatch& watch) {
    return watch.epoll_fd == epoll_fd && watch.fd == fd;
  });
  if (static_cast<int>(call.args[1]) == EPOLL_CTL_DEL || !before_waiting(visit, fd)) return 0;
  if (const auto wanted = x86::read_guest<epoll_event>({call.args[3]}))
    watches.push_back({epoll_fd, fd, wanted->data.u64});
  return 0;
}

long epoll_wait_call(const Caller& caller, const Call& call) {
  const long count = caller.forward(call);
  if (count <= 0 || !caller.holds_events()) return count;
  std::vector<epoll_event> found(count);
  if (!x86::read_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))) return count;
  {
    const Visit visit(caller);
    const auto& watches = visit.own.fds.load()->watches;
    for (epoll_event& each : found) {
      for (const FdTable::EpollWatch& watch : watches) {
        if (watch.epoll_fd == static_cast<int>(call.args[0]) && watch.data == each.data.u64) {
          each.events = static_cast<uint16_t>(take_status(visit, watch.fd) & ~POLLNVAL);
        }
      }
    }
  }
  // The bell was rung for a state that has passed, such as having no buffer.
  std::erase_if(found, [](const epoll_event& each) { return each.events == 0; });
  if (found.empty()) return epoll_wait_call(caller, call);
  return x86::write_guest({call.args[1]}, found.data(), found.size() * sizeof(epoll_event))
             ? std::ssize(found)
             : -EFAULT;
}

}  // namespace skidless::serve
