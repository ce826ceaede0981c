// What `skidless stat` found, apart from how it is printed.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "common/counts/event_list.h"
#include "common/run_shm/region_table.h"
#include "common/run_shm/run_shm.h"

namespace skidless::report {

// How a process ended.
struct Ending {
  int exit_status = 0;
  int signal = 0;  // if it is not 0, the process had no exit status
};

struct Times {
  std::chrono::nanoseconds elapsed{};
  std::chrono::nanoseconds user{};
  std::chrono::nanoseconds system{};
};

// A thread, or the sum of a process's threads.
struct Task {
  int pid = 0;
  int tid = 0;
  uint32_t process = 0;  // tells processes apart, since pids can repeat within a run
  std::string name;
  counts::Counts counts;
  bool approximate = false;  // killed between two updates of its counts
  bool running = false;
  run_shm::SlotIndex slot = 0;
};

struct Interval {
  std::chrono::nanoseconds end{};  // since the run's start
  counts::Counts counts;
};

struct FunctionCounts {
  std::string name;
  std::string object;  // the path of its executable or library, if it has one
  counts::Counts counts;
  // With the report's calls.
  counts::Counts inclusive;
  uint64_t calls = 0;
};

// All calls of one function from one line. Both ends are indices of the report's functions.
struct Call {
  std::optional<size_t> caller;  // none if the thread started in the callee, or a signal led there
  size_t callee = 0;
  std::string file;
  uint32_t line = 0;
  uint64_t calls = 0;
  counts::Counts inclusive;
};

// All calls of a function that have the same callers.
struct Stack {
  std::optional<size_t> parent;  // an earlier stack
  size_t function = 0;
  counts::Counts inclusive;
};

struct StatReport {
  std::vector<std::string> command;
  std::vector<counts::NamedEvent> events;
  bool per_thread = false;
  bool per_process = false;
  Ending ending;
  Times times;
  std::optional<std::chrono::nanoseconds> paused;  // if counting ever was
  std::vector<Interval> intervals;
  std::vector<Task> threads;
  std::vector<run_shm::Note> notes;
  std::vector<run_shm::RegionCounts> regions;
  // With --by-function: the most of the first event first.
  std::optional<std::vector<FunctionCounts>> functions;
  std::optional<counts::Geometry> geometry;  // if an event needs the models
  // With those, in JSON: for each region, and under "" for the whole run.
  std::map<std::string, std::vector<Call>> calls;
  std::vector<Stack> stacks;  // the largest ones
  std::string scope;          // the options that have narrowed the counts, if any
  run_shm::Hermetic hermetic;
  std::vector<std::string> environment_names;  // of a hermetic run

  std::string printable_command() const;
  counts::Counts total() const;
  // In the order in which they started.
  std::vector<Task> processes() const;
  std::vector<Task> running_processes() const;
  size_t approximate_threads() const;
  // Whether the counts cover all that the command ran.
  bool complete() const;
};

}  // namespace skidless::report
