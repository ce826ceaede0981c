// The part of a run that counts, for --delay and --control, and the counts so far, for -I.
//
// The program knows nothing of it. A thread of the front end reads the slots whenever counting pauses or
// resumes.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <thread>

#include "base/non_copyable.h"
#include "frontend/report/stat_report.h"

namespace skidless::launch {

struct WindowRequest {
  bool starts_paused = false;
  std::optional<std::chrono::milliseconds> resumes_after;
  std::optional<std::chrono::milliseconds> interval;
  // Lines of "enable", "disable" and "ping" come from the one, and each is answered on the other.
  Fd commands;
  Fd answers;
};

class CountingWindow : NonCopyable {
 public:
  // Any thread may call them.
  struct Listeners {
    std::function<void(bool is_paused)> switched;
    std::function<void(const report::Interval&)> interval_ended;
  };

  CountingWindow(WindowRequest request, const run_shm::RunShm& shm, int shm_fd, Listeners listeners);
  ~CountingWindow() { stop(); }

  // Changes this process in ways that the program must not inherit, so it comes after the fork.
  void start();
  void stop();
  // Leaves only what has counted in the report's threads, and ends the last interval.
  void finish(report::StatReport& report);

 private:
  using Clock = std::chrono::steady_clock;

  struct SlotCounts {
    counts::Counts seen;
    counts::Counts counted;
  };

  void watch();
  void read_commands();
  void set_paused(bool is_paused);
  void catch_up();
  void end_interval(const counts::Counts& total);

  WindowRequest request_;
  const run_shm::RunShm& shm_;
  int shm_fd_;
  Listeners listeners_;
  Fd stopping_;
  std::thread thread_;
  std::string unread_;
  bool is_paused_;
  Clock::time_point start_;
  Clock::time_point seen_at_;
  std::chrono::nanoseconds paused_for_{};
  std::map<run_shm::SlotIndex, SlotCounts> slots_;
  counts::Counts in_intervals_;
};

}  // namespace skidless::launch
