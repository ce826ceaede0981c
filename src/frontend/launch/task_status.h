#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "frontend/report/stat_report.h"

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

// Reads every thread's counts, and finds out whether a thread that has not ended was killed or lives on.
Result<std::vector<report::Task>> read_task_counts(const run_shm::RunShm& shm, int shm_fd);

}  // namespace skidless::launch
