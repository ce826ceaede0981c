// What the kernel would know of a run's events. It is in shared memory, since an event can watch
// another process, and outlasts exec and SIGKILL. The shared lock guards all that is not atomic.
#pragma once

#include <fcntl.h>

#include <atomic>

#include "counts/ledger.h"
#include "perf/ring_buffer.h"
#include "pmu/pmu.h"
#include "tools/serve/shared_memory.h"

namespace skidless::serve {

struct Event;
struct Task;

// How the guest names a thread: an id means something only within a pid namespace.
struct TaskName {
  uint32_t pid_space = 0;
  int tid = 0;

  auto operator<=>(const TaskName&) const = default;
};

// An event on one thread.
struct Counter : pmu::Counter, Shared {
  Event* event = nullptr;
  Task* task = nullptr;  // null once the thread has ended
  uint64_t stream_id = 0;
  uint64_t reset_at = 0;
  uint32_t rdpmc_index = 0;
  bool enables_on_exec = false;  // at the next one only
  uint64_t time_of_last_sample = 0;
  SharedVector<std::byte> pebs_buffer;

  pmu::Totals since_reset(pmu::Totals all) const {
    all.count -= std::min(reset_at, all.count);
    return all;
  }
};

struct Ring : Shared {
  perf::RingBuffer buffer;
  Event* owner;  // whose first page it is
  uint32_t mappings = 0;
  bool readable = false;  // until the next poll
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
  perf_event_attr attr{};
  bool is_kernels = false;
  uint64_t inode = 0;       // of the socket that stands for it
  uint32_t references = 0;  // descriptors, mappings, and messages on their way
  uint32_t in_messages = 0;
  uint64_t opener = 0;  // a task's serial number
  uint64_t target = 0;
  uint64_t mapper = 0;

  Counter* first = nullptr;
  SharedVector<Counter*> inherited;
  pmu::Totals of_ended_heirs;
  Event* leader = nullptr;  // a leader is its own
  SharedVector<Event*> siblings;

  Ring* ring = nullptr;
  uint64_t lost = 0;
  int64_t overflows_allowed = 0;  // 0 for any number
  SignalRoute route;
  bool is_polled = false;

  bool samples() const { return attr.sample_period != 0; }
  bool has_ended() const { return first->task == nullptr && inherited.empty(); }
  template <typename Visit>
  void for_each_counter(Visit visit) const {
    visit(*first);
    for (Counter* heir : inherited) visit(*heir);
  }
  // Of a leader.
  template <typename Visit>
  void for_each_member(Visit visit) {
    visit(*this);
    for (Event* sibling : siblings) visit(*sibling);
  }
};

struct FdTable : Shared {
  struct EpollWatch {
    int epoll_fd;
    int fd;
    uint64_t data;
  };

  uint32_t users = 1;
  SharedMap<int, Event*> events;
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

  uint32_t users = 1;
  SharedVector<Entry> entries;
  std::atomic<bool> in_use = false;
};

struct Task : Shared {
  explicit Task(const pmu::Options& options) : pmu(options) {}

  uint64_t serial = 0;
  TaskName key;           // the tid is 0 until the clone has been made
  uint32_t lifeline = 0;  // its serial number, once it runs
  int pid = 0;
  uint64_t parent = 0;
  perf::TaskId parent_id;
  std::optional<counts::SlotIndex> slot;  // once it runs
  bool is_awaited = false;                // its parent is still in the clone
  bool has_ended = false;
  bool is_gone = false;

  pmu::Pmu pmu;
  uint32_t rdpmc_indexes = 0;
  std::atomic<FdTable*> fds = nullptr;
  std::atomic<MappingTable*> mappings = nullptr;

  // Whoever changes its counters raises `changes`. The thread looks before it runs, and answers in `seen`.
  std::atomic<uint32_t> changes = 0;
  std::atomic<uint32_t> seen = 0;
  std::atomic<bool> is_in_guest_code = false;

  perf::TaskId id() const { return {static_cast<uint32_t>(pid), static_cast<uint32_t>(key.tid)}; }
  template <typename Visit>
  void for_each_counter(Visit visit) const {
    pmu.for_each([&](pmu::Counter& counter) { visit(static_cast<Counter&>(counter)); });
  }
};

struct World : Shared {
  // The kernel's ids start at 1, and perf must be able to tell all apart.
  static constexpr uint64_t kFirstId = uint64_t{1} << 40;

  uint64_t last_id = kFirstId;
  uint64_t last_serial = 0;
  SharedMap<uint64_t, Event*> events;
  SharedMap<uint64_t, Task*> tasks;
  SharedMap<TaskName, Task*> living;
  size_t tasks_at_next_sweep = 0;
};

template <typename Map, typename Key>
typename Map::mapped_type find_or_null(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : nullptr;
}

}  // namespace skidless::serve
