#pragma once

#include "base/result.h"
#include "common/trace/session.h"
#include "runtime/sync/robust_lock.h"

namespace skidless::replay {

// The streams of a run replay in parallel. This makes their output, forks and ends come in the recorded
// order, which also keeps as few processes alive as there were then. It lives in shared memory, and
// starts as zeros, with one process.
class ReplayScheduler {
 public:
  static Result<ReplayScheduler*> attach(int fd);

  trace::ReplaySession& session() { return session_; }

  void await(uint64_t ticket);
  void finish(uint64_t ticket) { move_on_to(ticket + 1); }
  // Before a process starts another, and as one ends.
  void add_process();
  void remove_process();

 private:
  std::atomic<uint32_t>& futex_for(uint64_t ticket) { return futexes_[ticket % futexes_.size()]; }
  const sync::Self& self();
  void move_on_to(uint64_t ticket);
  // The caller holds the lock.
  void count_one_less();

  trace::ReplaySession session_;
  sync::RobustLock lock_;
  std::atomic<uint32_t> last_serial_;
  std::atomic<uint64_t> next_;
  std::atomic<uint32_t> waiter_count_;
  int other_runners_;
  std::array<std::atomic<uint32_t>, 1024> futexes_;
  std::array<uint64_t, 60'000> waiters_;
};

}  // namespace skidless::replay
