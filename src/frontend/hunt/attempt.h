#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>

#include "base/non_copyable.h"
#include "frontend/launch/recording.h"
#include "frontend/launch/signals.h"

namespace skidless::hunt {

// One recording of a hunt. It runs in a session of its own, with no input, and prints only into its trace.
class Attempt : NonCopyable {
 public:
  using Clock = std::chrono::steady_clock;

  static Result<std::unique_ptr<Attempt>> start(const launch::RecordOptions& options,
                                                std::chrono::milliseconds timeout,
                                                const launch::CallerSignals& caller_signals);
  // Ends its processes, and removes its trace if that is still there.
  ~Attempt();

  struct Verdict {
    std::string failure;  // empty if the run passed
    std::vector<std::string> warnings;
    bool has_hung = false;
  };
  // None while it runs. An error is skidless's own, and no failure of the program's.
  Result<std::optional<Verdict>> check();

  const std::string& path() const { return path_; }
  uint64_t seed() const { return seed_; }
  Clock::duration age() const { return Clock::now() - started_; }

 private:
  Attempt(launch::RecordSession session, std::string path, uint64_t seed, Clock::time_point deadline)
      : session_(std::move(session)), path_(std::move(path)), seed_(seed), deadline_(deadline) {}

  bool is_deadlocked(Clock::time_point now);
  int end_processes();
  Result<std::optional<Verdict>> verdict_of_finished();
  Result<std::optional<Verdict>> stop(const std::string& failure);

  launch::RecordSession session_;
  std::string path_;
  uint64_t seed_;
  Clock::time_point deadline_;
  Clock::time_point started_ = Clock::now();
  pid_t recorder_ = 0;
  Fd errors_;
  uint64_t last_sequence_ = 0;
  Clock::time_point quiet_since_;
};

}  // namespace skidless::hunt
