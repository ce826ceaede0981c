#pragma once

#include <csignal>
#include <ctime>

#include "base/non_copyable.h"
#include "base/sys.h"

namespace skidless::guest {

// Sends a traced thread a notice that ends its wait. The call returns EINTR, and Tracee::restart_code has the
// rest.
class WakeTimer : NonCopyable {
 public:
  WakeTimer(int tid, long nanoseconds) {
    sigevent event{
        .sigev_value = {.sival_ptr = this}, .sigev_signo = SIGBUS, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = tid;
    is_armed_ = sys::call(SYS_timer_create, CLOCK_MONOTONIC, &event, &id_) == 0;
    const itimerspec once{.it_value = {.tv_nsec = nanoseconds}};
    if (is_armed_) sys::call(SYS_timer_settime, id_, 0, &once, nullptr);
  }
  ~WakeTimer() {
    if (is_armed_) sys::call(SYS_timer_delete, id_);
  }

  bool is_armed() const { return is_armed_; }

 private:
  int id_ = 0;
  bool is_armed_ = false;
};

}  // namespace skidless::guest
