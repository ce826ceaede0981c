// A wait on events is made of several waits of the kernel's: the poll notifier also fires for other events,
// and a thread that is killed notifies nobody. Together they keep the deadline and the mask of the one call.
#pragma once

#include <functional>
#include <optional>

#include "runtime/guest/syscalls/arguments.h"
#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

// The timeout of poll, ppoll, select, pselect6, epoll_wait, epoll_pwait or epoll_pwait2.
class Timeout {
 public:
  // Starts it. There is none if the kernel would refuse it.
  static std::optional<Timeout> of(const guest::Syscall& call);

  // In nanoseconds.
  uint64_t left() const;
  // Makes `call` wait for so long. The call may then point into this object.
  void shorten(guest::Syscall& call, uint64_t nanoseconds);
  // As ppoll and the selects do.
  void tell_what_is_left() const;

 private:
  Timeout(const guest::TimeoutArgument& form, uint64_t argument) : form_(form), argument_(argument) {}

  guest::TimeoutArgument form_;
  uint64_t argument_;
  uint64_t end_ = UINT64_MAX;
  std::array<int64_t, 2> shortened_{};  // a timespec or a timeval
};

// Makes the call that it is given. Returns how many descriptors are really ready, or an error.
using WaitOnce = std::function<long(const guest::Syscall&)>;
long wait_for_events(const Caller& caller, guest::Syscall call, Timeout timeout, const WaitOnce& wait_once);

}  // namespace skidless::serve
