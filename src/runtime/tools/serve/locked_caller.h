// One thread's access to the run's shared events, under their lock.
#pragma once

#include <csignal>
#include <vector>

#include "base/non_copyable.h"
#include "runtime/guest/machine.h"
#include "runtime/tools/serve/context.h"
#include "runtime/tools/serve/overflow_signals.h"

namespace skidless::serve {

// The thread whose call is being served.
struct Caller {
  guest::Thread& thread;
  Context& context;
  guest::Kernel& kernel;  // the one that we wrap

  long forward(guest::Syscall call) const {
    kernel.perform(thread, call);
    return call.result;
  }
  // A call that cannot block, and must not be put off by a signal.
  long forward_now(guest::Syscall call) const {
    call.origin = guest::Syscall::Origin::Runtime;
    return forward(call);
  }
  // False only if `fd` is certainly no event.
  bool may_be_event(uint64_t fd) const {
    const FdTable* table = context.task->fds.load(std::memory_order_relaxed);
    return table != nullptr && (table->filter.load(std::memory_order_relaxed) >> (fd & 63) & 1) != 0;
  }
  // Whether it is an event, and not one of the kernel's. This may take the lock.
  bool is_served(uint64_t fd) const;
  bool holds_events() const {
    const FdTable* table = context.task->fds.load(std::memory_order_relaxed);
    return table != nullptr && table->filter.load(std::memory_order_relaxed) != 0;
  }
};

class LockedCaller : public Caller, NonCopyable {
 public:
  // A visit that only reads goes ahead if the lock's holder is stopped: that may be by our own caller.
  enum class Purpose : uint8_t { Change, Read };

  explicit LockedCaller(const Caller& caller, Purpose purpose = Purpose::Change);
  // Commits, gives up the lock, wakes pollers, sends the signals, and waits until running threads have seen
  // their changes.
  ~LockedCaller();

  Event* event_at(uint64_t fd) const { return own.fds.load()->events.find(static_cast<int>(fd)); }
  Event* served_event_at(uint64_t fd) const {
    Event* event = event_at(fd);
    return event != nullptr && !event->is_kernels ? event : nullptr;
  }

  // Brings the thread's own PMU up to date, and handles its interrupts. See Pmu::react for `hurry`.
  void catch_up(bool hurry);
  pmu::Reading reading_of(const Task& task) const;
  // Call it before changing a task's counters, and after catch_up.
  void touch(Task& task);
  void send(const OverflowSignal& overflow) { signals_.push_back(overflow); }

  RunState& run;
  Task& own;

 private:
  bool holds_lock_ = true;
  std::vector<OverflowSignal> signals_;
  std::vector<std::pair<const Task*, uint32_t>> touched_;
};

}  // namespace skidless::serve
