// What the kernel says of another thread of the run.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>

namespace skidless::guest {
struct Thread;
}

namespace skidless::sync {

// Names a thread to the whole run. See runtime/guest/liveness_lock.h.
struct TaskKey {
  uint32_t serial = 0;  // of its process's liveness lock; 0 for one in our pid namespace that has none yet
  int tid = 0;          // in its own pid namespace

  bool operator==(const TaskKey&) const = default;
};

// The calling thread, with what it needs to look up another.
struct Self : TaskKey {
  uint32_t pid_space = 0;
  const std::atomic<int>* liveness_lock_fd = nullptr;
};
Self self_of(const guest::Thread& thread);

enum class Liveness : uint8_t { Alive, Stopped, Gone };

// Never Gone for a thread that can still run in the image that had the key.
Liveness liveness_of(const Self& self, TaskKey other);
// Whether its whole process has died, or left that image.
bool has_ended(const Self& self, TaskKey other);
// For an id in the caller's pid namespace, of a thread that may be outside the run, or have left it.
Liveness liveness_of(int tid);

// How a guest names a thread: an id means something only within a pid namespace.
struct TaskName {
  uint32_t pid_space = 0;
  int tid = 0;

  auto operator<=>(const TaskName&) const = default;
};
// What the thread with this id in the caller's pid namespace calls itself, as far as /proc tells.
TaskName own_name_of(int tid);

// In nanoseconds, or 0 if it is not known.
uint64_t cpu_time_of(int tid);

}  // namespace skidless::sync
