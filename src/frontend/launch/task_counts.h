#pragma once

#include <vector>

#include "common/run_shm/run_shm.h"
#include "frontend/report/stat_report.h"

namespace skidless::cli {

// Reads every thread's counts, and finds out whether a thread that has not ended was killed or lives on.
Result<std::vector<report::Task>> take_census(const counts::Ledger& ledger, int ledger_fd);

}  // namespace skidless::cli
