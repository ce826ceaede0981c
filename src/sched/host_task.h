// What the kernel says of another thread of the run.
#pragma once

#include <compare>
#include <cstdint>

namespace skidless::sched {

// A thread id means something only within a pid namespace.
struct TaskKey {
  uint32_t pid_space = 0;
  int tid = 0;

  auto operator<=>(const TaskKey&) const = default;
};

uint32_t own_pid_space();

enum class Liveness : uint8_t { Alive, Stopped, Gone };
Liveness liveness_of(int tid);

// In nanoseconds, or 0 if it is not known.
uint64_t cpu_time_of(int tid);

}  // namespace skidless::sched
