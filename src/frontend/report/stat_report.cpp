#include "frontend/report/stat_report.h"

#include <algorithm>
#include <map>

namespace skidless::report {

std::string StatReport::printable_command() const {
  std::string text;
  for (const std::string& word : command) text += (text.empty() ? "" : " ") + printable(word);
  return text;
}

counts::Counts StatReport::total() const {
  counts::Counts sum;
  for (const Task& thread : threads) sum += thread.counts;
  return sum;
}

std::vector<Task> StatReport::processes() const {
  std::vector<Task> result;
  // The pid is part of the key because a slot, and so a process number, can be used again.
  std::map<std::pair<uint32_t, int>, size_t> positions;
  for (const Task& thread : threads) {
    const auto [position, is_new] = positions.try_emplace({thread.process, thread.pid}, result.size());
    if (is_new) result.push_back({.pid = thread.pid, .tid = thread.pid, .process = thread.process});
    Task& process = result[position->second];
    if (is_new || thread.tid == thread.pid) process.name = thread.name;
    process.counts += thread.counts;
    process.approximate |= thread.approximate;
    process.running |= thread.running;
  }
  return result;
}

std::vector<Task> StatReport::running_processes() const {
  std::vector<Task> running = processes();
  std::erase_if(running, [](const Task& process) { return !process.running; });
  return running;
}

size_t StatReport::approximate_threads() const {
  return static_cast<size_t>(std::ranges::count_if(threads, &Task::approximate));
}

bool StatReport::complete() const {
  const auto loses_counts = [](const run_shm::Note& note) {
    return note.kind == run_shm::NoteKind::Uncounted || note.kind == run_shm::NoteKind::Failed;
  };
  return !paused && std::ranges::none_of(threads, &Task::running) &&
         std::ranges::none_of(notes, loses_counts);
}

}  // namespace skidless::report
