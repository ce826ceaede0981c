// Runs commands for tests. Trouble with the machinery itself, and a time-out, are exceptions: GoogleTest
// turns them into failures.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "base/fd.h"

namespace skidless::test {

using Argv = std::vector<std::string>;

// For `prefix + command`.
Argv operator+(Argv front, const Argv& back);

struct RunOptions {
  std::string input;
  std::string directory;
  // NAME=value entries. The default is the test's own environment.
  std::optional<std::vector<std::string>> environment;
  // Guards against a hang. It is never what a test measures.
  std::chrono::seconds timeout{120};
  // Runs in the child, directly before exec.
  std::function<void()> prepare;
};

struct Outcome {
  int exit_status = -1;  // -1 if a signal ended the process
  int signal = 0;
  std::string out;
  std::string err;

  bool operator==(const Outcome&) const = default;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A running command, in a process group of its own, with default signal settings, no core dumps and
// only descriptors 0 to 2. Whatever is left of that group is killed when the command has finished.
class Process {
 public:
  explicit Process(const Argv& argv, const RunOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  // Waits for the next line of stdout and takes it, without its newline.
  std::string read_line();
  // Waits until the process stops, and returns the signal that stopped it.
  int wait_for_stop();
  // Waits until every process that shares the command's stdout has closed it or ended.
  void wait_for_end_of_output();
  Outcome finish();

 private:
  // Collects output until `done`.
  void collect_until(const std::function<bool()>& done);
  bool collect(std::chrono::milliseconds patience);
  int end_group();

  std::string name_;
  std::chrono::steady_clock::time_point deadline_;
  pid_t pid_ = 0;
  Fd out_;
  Fd err_;
  Fd exited_;
  Outcome outcome_;
};

Outcome run(const Argv& argv, const RunOptions& options = {});

}  // namespace skidless::test
