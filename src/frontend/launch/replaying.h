#pragma once

#include <functional>

#include "common/run_shm/run_shm.h"
#include "common/trace/directory.h"
#include "common/trace/session.h"
#include "frontend/launch/session_memory.h"
#include "frontend/report/stat_report.h"

namespace skidless::launch {

// A trace that has passed the checks that can be made up front, and that this CPU can replay.
class Replay {
 public:
  // Without a path, the newest.
  static Result<Replay> open(const std::optional<std::string>& path);

  const trace::Directory& directory() const { return directory_; }
  // Adds what a replay needs to the settings of a tool.
  run_shm::Settings complete(run_shm::Settings settings) const;

  // Has `run` write the streams that are alive there, and go no further.
  void stop_at(const trace::Cut& cut) { session_->cut = cut; }

  struct Outcome {
    // How the recorded command ended, if the trace says.
    std::optional<report::Ending> ending;
    // If a process of the replay has failed, how it ended. It has said why.
    std::optional<report::Ending> failure;
    std::string why_it_ends_early;  // empty if it does not
  };
  // Call it once. A silent replay prints none of the program's output. With `after_fork`, which
  // blocks all signals, one that would end this process ends the replay instead.
  Result<Outcome> run(int shm_fd, bool is_silent, const std::function<void()>& after_fork = {});
  // Or else starts a runtime that obeys a debugger's front end at `socket`, and dies with this process.
  Result<int> start_inspected(int socket) const;

 private:
  Replay(trace::Directory directory, SessionMemory<trace::ReplaySession> session)
      : directory_(std::move(directory)), session_(std::move(session)) {}

  Outcome outcome() const;

  trace::Directory directory_;
  SessionMemory<trace::ReplaySession> session_;
};

}  // namespace skidless::launch
