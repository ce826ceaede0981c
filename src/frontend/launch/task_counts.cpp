#include "frontend/launch/task_counts.h"

#include <unistd.h>

#include <set>

#include "frontend/launch/task_status.h"

namespace skidless::cli {
namespace {

using State = counts::Slot::State;

bool is_alive(const counts::ThreadCounts& thread) {
  const auto status = task_status(thread.pid, thread.tid);
  if (!status || status->dead()) return false;
  // A number from another pid namespace means a stranger here, most likely one that is older than the run.
  const auto front_end = task_status(getpid(), getpid());
  return !front_end || status->start_time >= front_end->start_time;
}

}  // namespace

Result<std::vector<report::Task>> take_census(const counts::Ledger& ledger, int ledger_fd) {
  auto threads = ledger.read_threads(ledger_fd);
  if (!threads) return threads.error();
  std::set<int> dead;
  for (const counts::ThreadCounts& thread : *threads) {
    if (thread.state != State::Ended && !is_alive(thread)) dead.insert(thread.tid);
  }
  // One of them may have ended in good order between the two looks.
  if (!dead.empty()) threads = ledger.read_threads(ledger_fd);
  if (!threads) return threads.error();

  std::vector<report::Task> tasks;
  for (counts::ThreadCounts& thread : *threads) {
    const bool is_dead = dead.contains(thread.tid);
    tasks.push_back({.pid = thread.pid,
                     .tid = thread.tid,
                     .process = thread.process,
                     .name = std::move(thread.name),
                     .counts = thread.counts,
                     .approximate = is_dead && thread.state == State::Running,
                     .running = !is_dead && thread.state != State::Ended});
  }
  return tasks;
}

}  // namespace skidless::cli
