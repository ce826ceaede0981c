#pragma once

#include <cstdint>
#include <optional>

namespace skidless::launch {

// What /proc says of a thread.
struct TaskStatus {
  char state = 0;
  uint64_t start_time = 0;  // in clock ticks since boot

  bool stopped() const { return state == 'T' || state == 't'; }
  bool dead() const { return state == 'Z' || state == 'X'; }
};

// None if there is no such thread.
std::optional<TaskStatus> task_status(int pid, int tid);

}  // namespace skidless::launch
