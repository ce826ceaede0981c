#pragma once

#include <vector>

#include "common/run_shm/run_shm.h"
#include "frontend/report/stat_report.h"

namespace skidless::launch {

// Reads every thread's counts, and finds out whether a thread that has not ended was killed or lives on.
Result<std::vector<report::Task>> read_task_counts(const run_shm::RunShm& shm, int shm_fd);

}  // namespace skidless::launch
