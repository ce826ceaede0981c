// The first of the two runs of `stat --hermetic --verify`.
#pragma once

#include <functional>
#include <span>

#include "common/run_shm/run_shm.h"
#include "frontend/report/stat_report.h"

namespace skidless::launch {

class VerificationRun {
 public:
  // `settings` must keep a journal. Afterwards a file on stdin is back where it was.
  static Result<VerificationRun> run(std::span<const std::string> command, const run_shm::Settings& settings,
                                     const std::function<void()>& before_exec);

  // Whether the program did not start, and the reason has been given, or the user has stopped it.
  std::optional<report::Ending> early_ending() const;
  // If the counts of the second run differ, the error names the first call that did.
  Result<> compare_with(const report::StatReport& second, int second_shm_fd) const;

 private:
  Fd shm_fd_;
  uint64_t journal_offset_ = 0;
  report::StatReport report_;
};

}  // namespace skidless::launch
