// What the kernel would know of a run's events. It is in shared memory, since an event can watch
// another process, and outlasts exec and SIGKILL. The shared lock guards all that is not atomic.
//
// A change must go through the undo log: see logged.h. A plain field is set only when its object is made,
// unless its comment says otherwise.
#pragma once

#include <fcntl.h>

#include <atomic>

#include "common/perf/ring_buffer.h"
#include "common/pmu/pmu.h"
#include "common/run_shm/run_shm.h"
#include "runtime/tools/serve/logged.h"
#include "runtime/tools/serve/pebs_buffer.h"

namespace skidless::serve {

struct Event;
struct Task;

using sync::TaskName;

// An event on one thread. Task::edit_pmu logs all of it.
struct Counter : pmu::Counter, Shared {
  Event* event = nullptr;
  Task* task = nullptr;  // null once the thread has ended
  uint64_t stream_id = 0;
  Logged<uint64_t> reset_at;  // also once the thread has ended
  uint32_t rdpmc_index = 0;
  bool enables_on_exec = false;  // at the next one only
  uint64_t time_of_last_sample = 0;
  PebsBuffer pebs_buffer;

  pmu::Totals since_reset(pmu::Totals all) const {
    // See events_between in the PMU for how a count can be below zero for a while.
    all.count = std::max<int64_t>(static_cast<int64_t>(all.count - reset_at), 0);
    return all;
  }
};

struct Ring : Shared {
  // What a reader may have seen is never taken back, so these two are not logged.
  perf::RingBuffer buffer;
  bool readable = false;  // until the next poll

  Event* owner;  // whose first page it is
  Logged<uint32_t> mappings;
  SharedVector<Event*> writers;
};

// Who is signalled, as fcntl has set it.
struct SignalRoute {
  bool enabled = false;
  int fd = -1;
  int signal = 0;
  f_owner_ex owner{};
  uint32_t pid_space = 0;
};

// An open file of perf_event_open. The kernel's own events are here too, so that they can share
// groups with ours, but their descriptors are real, and the kernel counts them.
struct Event : Shared {
  uint64_t id = 0;
  perf_event_attr attr{};  // set_period logs the one field that changes
  bool is_kernels = false;
  Logged<uint32_t> references;  // descriptors, mappings, and messages on their way
  Logged<uint32_t> in_messages;
  uint64_t opener = 0;  // a task's serial number
  uint64_t target = 0;
  uint32_t pid_space = 0;  // the opener's
  Logged<uint64_t> mapper;

  Counter* first = nullptr;
  SharedVector<Counter*> inherited;
  Logged<pmu::Totals> of_ended_heirs;
  Logged<Event*> leader;  // a leader is its own
  SharedVector<Event*> siblings;

  Logged<Ring*> ring;
  uint64_t lost = 0;                  // not logged, as the ring is not
  Logged<int64_t> overflows_allowed;  // 0 for any number
  Logged<SignalRoute> route;
  bool is_polled = false;  // not logged: too often true does no harm

  bool samples() const { return attr.sample_period != 0; }
  bool has_ended() const;
  template <typename LockedCaller>
  void for_each_counter(LockedCaller locked) const {
    locked(*first);
    for (Counter* heir : inherited) locked(*heir);
  }
  // Of a leader.
  template <typename LockedCaller>
  void for_each_member(LockedCaller locked) {
    locked(*this);
    for (Event* sibling : siblings) locked(*sibling);
  }
};

struct FdTable : Shared {
  struct EpollWatch {
    int epoll_fd;
    int fd;
    uint64_t data;
    uint32_t events;
  };

  Logged<uint32_t> users{1};
  SharedMap<int, Event> events;
  SharedVector<EpollWatch> watches;
  // A bit for each descriptor here, by its low six bits, so that most others need no lock.
  std::atomic<uint64_t> filter = 0;
};

struct MappingTable : Shared {
  struct Entry {
    GuestRange range;
    Event* event;
    Ring* ring;
  };

  Logged<uint32_t> users{1};
  SharedVector<Entry> entries;
  std::atomic<bool> in_use = false;
};

struct Task : Shared {
  explicit Task(const pmu::Options& options) : pmu_(options) {}

  uint64_t serial = 0;
  Logged<TaskName> key;            // the tid is 0 until the clone has been made
  Logged<uint32_t> liveness_lock;  // its serial number, once it runs
  Logged<int> pid;
  uint64_t parent = 0;
  perf::TaskId parent_id;
  Logged<std::optional<run_shm::SlotIndex>> slot;  // once it runs
  Logged<bool> is_awaited;                         // its parent is still in the clone
  Logged<Task*> awaited_child;
  Logged<bool> has_ended;
  Logged<bool> is_gone;
  Logged<bool> is_under_rr;  // it or an ancestor has been rr

  Logged<uint32_t> rdpmc_indexes;
  // These, and the atomics in them, are changed through undo_log::edit.
  std::atomic<FdTable*> fds = nullptr;
  std::atomic<MappingTable*> mappings = nullptr;

  // Whoever changes its counters raises `changes`. The thread looks before it runs, and answers in `seen`.
  std::atomic<uint32_t> changes = 0;
  std::atomic<uint32_t> seen = 0;
  std::atomic<bool> is_in_guest_code = false;

  perf::TaskId id() const { return {static_cast<uint32_t>(pid), static_cast<uint32_t>(tid())}; }
  // Its parent was killed in the clone, and nobody knows whether that had been made.
  bool may_never_start() const { return tid() == 0 && !is_awaited; }
  int tid() const { return key.get().tid; }
  uint32_t pid_space() const { return key.get().pid_space; }

  const pmu::Pmu& pmu() const { return pmu_; }
  // Call it before changing the PMU or one of its counters.
  pmu::Pmu& edit_pmu() {
    if (saved_in_ == undo_log::transaction()) return pmu_;
    saved_in_ = undo_log::transaction();
    for_each_counter([](Counter& counter) { undo_log::edit(counter); });
    return undo_log::edit(pmu_);
  }
  template <typename LockedCaller>
  void for_each_counter(LockedCaller locked) const {
    pmu_.for_each([&](pmu::Counter& counter) { locked(static_cast<Counter&>(counter)); });
  }

 private:
  pmu::Pmu pmu_;
  uint64_t saved_in_ = 0;
};

inline bool Event::has_ended() const {
  return first->task == nullptr &&
         std::ranges::all_of(inherited, [](const Counter* heir) { return heir->task->may_never_start(); });
}

struct RunState : Shared {
  // The kernel's ids start at 1, and perf must be able to tell all apart.
  static constexpr uint64_t kFirstId = uint64_t{1} << 40;

  // These four need no logging: they are right whatever a killed thread has left in them.
  uint64_t last_id = kFirstId;
  uint64_t last_serial = 0;
  size_t tasks_at_next_sweep = 0;
  bool must_notify_pollers = false;

  SharedMap<uint64_t, Event> events;
  SharedMap<uint64_t, Task> tasks;
  SharedMap<TaskName, Task> living;
};

}  // namespace skidless::serve
