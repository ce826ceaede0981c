#pragma once

#include <linux/futex.h>

#include <atomic>
#include <mutex>

#include "base/sys.h"

namespace skidless {

// libc does not know of the runtime's threads, and its own locks skip their atomics while it
// believes that it is alone.
class Mutex {
 public:
  void lock() {
    State expected = State::Free;
    if (state_.compare_exchange_strong(expected, State::Held, std::memory_order_acquire)) return;
    while (state_.exchange(State::Contended, std::memory_order_acquire) != State::Free) {
      sys::call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::Contended);
    }
  }

  void unlock() {
    if (state_.exchange(State::Free, std::memory_order_release) == State::Contended) {
      sys::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

 private:
  enum class State : int { Free, Held, Contended };
  std::atomic<State> state_ = State::Free;
};

using Lock = std::lock_guard<Mutex>;

}  // namespace skidless
