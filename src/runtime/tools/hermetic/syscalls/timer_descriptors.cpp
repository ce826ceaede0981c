#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

#include "runtime/guest/machine.h"

namespace skidless::hermetic {
namespace {

std::span<TimerDescriptor> listed(RunState& run) {
  return {run.timer_descriptors.data(), run.timer_descriptor_count};
}

bool add_entry(RunState& run, const guest::Thread& caller, const TimerDescriptor& entry) {
  if (run.timer_descriptor_count == run.timer_descriptors.size()) {
    caller.machine.refuse("another timer descriptor", "a hermetic run has room for 16384 at a time");
    return false;
  }
  run.timer_descriptors[run.timer_descriptor_count++] = entry;
  return true;
}

void drop_if(RunState& run, const Task& task, const auto& is_closed) {
  for (size_t i = run.timer_descriptor_count; i-- > 0;) {
    const TimerDescriptor each = run.timer_descriptors[i];
    if (each.fd_table != task.fd_table || !is_closed(each.fd)) continue;
    run.timer_descriptors[i] = run.timer_descriptors[--run.timer_descriptor_count];
    if (std::ranges::count(listed(run), each.timer, &TimerDescriptor::timer) == 0)
      run.timer_slots[each.timer] = {};
  }
}

}  // namespace

Timer* timer_behind(const Caller& caller, int fd) {
  for (const TimerDescriptor& each : listed(caller.run)) {
    if (each.fd_table == caller.task.fd_table && each.fd == fd) return &caller.run.timer_slots[each.timer];
  }
  return nullptr;
}

bool add_timer_descriptor(const Caller& caller, int fd, const Timer& timer) {
  const auto index = static_cast<uint32_t>(&timer - caller.run.timer_slots.data());
  return add_entry(caller.run, caller.thread, {caller.task.fd_table, fd, index});
}

void drop_timer_descriptors(RunState& run, const Task& task, uint32_t first, uint32_t last) {
  drop_if(run, task, [&](uint32_t fd) { return first <= fd && fd <= last; });
}

void drop_timer_descriptors_closed_by_exec(RunState& run, const guest::Thread& thread, Task& task) {
  unshare_timer_descriptors(run, thread, task);
  drop_if(run, task, [&](int fd) { return !guest::survived_exec(thread, fd); });
}

bool shares_fd_table(RunState& run, const Task& task) {
  return std::ranges::any_of(run.tasks(), [&](const Task& other) {
    return &other != &task && other.state != Task::State::Free && other.fd_table == task.fd_table;
  });
}

void unshare_timer_descriptors(RunState& run, const guest::Thread& caller, Task& task) {
  if (!shares_fd_table(run, task)) return;
  const uint64_t shared = std::exchange(task.fd_table, ++run.last_fd_table);
  for (const TimerDescriptor& each : listed(run)) {
    if (each.fd_table == shared) add_entry(run, caller, {task.fd_table, each.fd, each.timer});
  }
}

void flush_timer_descriptors(RunState& run, const Task& task) {
  for (const TimerDescriptor& each : listed(run)) {
    Timer& timer = run.timer_slots[each.timer];
    if (each.fd_table != task.fd_table || timer.unheard == 0) continue;
    sys::call(SYS_write, each.fd, &timer.unheard, sizeof timer.unheard);
    timer.unheard = 0;
    run.changes++;
  }
}

long refuse_foreign_timer(const Caller& caller) {
  return caller.refuse("a timer descriptor from another process",
                       "a hermetic run follows those through fork, exec and dup only", EINVAL);
}

}  // namespace skidless::hermetic
