#include <unistd.h>

#include <set>

#include "frontend/launch/task_status.h"

namespace skidless::launch {
namespace {

using State = counts::Slot::State;

bool is_alive(const run_shm::ThreadCounts& thread) {
  const auto status = task_status(thread.pid, thread.tid);
  if (!status || status->dead()) return false;
  // A number from another pid namespace means a stranger here, most likely one that is older than the run.
  const auto front_end = task_status(getpid(), getpid());
  return !front_end || status->start_time >= front_end->start_time;
}

}  // namespace

Result<std::vector<report::Task>> read_task_counts(const run_shm::RunShm& shm, int shm_fd) {
  auto threads = shm.read_threads(shm_fd);
  if (!threads) return threads.error();
  std::set<int> dead;
  for (const run_shm::ThreadCounts& thread : *threads) {
    if (thread.state != State::Ended && !is_alive(thread)) dead.insert(thread.tid);
  }
  // One of them may have ended in good order between the two looks.
  if (!dead.empty()) threads = shm.read_threads(shm_fd);
  if (!threads) return threads.error();

  std::vector<report::Task> tasks;
  for (run_shm::ThreadCounts& thread : *threads) {
    const bool is_dead = dead.contains(thread.tid);
    tasks.push_back({.pid = thread.pid,
                     .tid = thread.tid,
                     .process = thread.process,
                     .name = std::move(thread.name),
                     .counts = thread.counts,
                     .approximate = is_dead && thread.state == State::Running,
                     .running = !is_dead && thread.state != State::Ended,
                     .slot = thread.slot});
  }
  return tasks;
}

}  // namespace skidless::launch
