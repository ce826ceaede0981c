#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

std::span<TimerDescriptor> listed(RunState& run) {
  return {run.timer_descriptors.data(), run.timer_descriptor_count};
}

void drop_if(RunState& run, const auto& is_closed) {
  for (size_t i = run.timer_descriptor_count; i-- > 0;) {
    const TimerDescriptor each = run.timer_descriptors[i];
    if (!is_closed(each)) continue;
    run.timer_descriptors[i] = run.timer_descriptors[--run.timer_descriptor_count];
    if (std::ranges::count(listed(run), each.timer, &TimerDescriptor::timer) == 0)
      run.timer_slots[each.timer] = {};
  }
}

}  // namespace

Timer* timer_behind(const Caller& caller, int fd) {
  for (const TimerDescriptor& each : listed(caller.run)) {
    if (each.process == caller.task.process && each.fd == fd) return &caller.run.timer_slots[each.timer];
  }
  return nullptr;
}

bool add_timer_descriptor(const Caller& caller, int process, int fd, const Timer& timer) {
  RunState& run = caller.run;
  if (run.timer_descriptor_count == run.timer_descriptors.size()) {
    caller.refuse("another timer descriptor", "a hermetic run has room for 16384 at a time", ENOMEM);
    return false;
  }
  run.timer_descriptors[run.timer_descriptor_count++] = {
      process, fd, static_cast<uint32_t>(&timer - run.timer_slots.data())};
  return true;
}

void drop_timer_descriptors(RunState& run, int process, uint32_t first, uint32_t last) {
  drop_if(run, [&](const TimerDescriptor& each) {
    return each.process == process && first <= static_cast<uint32_t>(each.fd) &&
           static_cast<uint32_t>(each.fd) <= last;
  });
}

void drop_timer_descriptors_closed_by_exec(RunState& run, int process) {
  drop_if(run, [&](const TimerDescriptor& each) {
    // The runtime may have opened a file under that number since.
    struct stat file {};
    return each.process == process &&
           (sys::call(SYS_fstat, each.fd, &file) < 0 || (file.st_mode & S_IFMT) != 0);
  });
}

void inherit_timer_descriptors(const Caller& parent, int child) {
  for (const TimerDescriptor& each : listed(parent.run)) {
    if (each.process == parent.task.process)
      add_timer_descriptor(parent, child, each.fd, parent.run.timer_slots[each.timer]);
  }
}

void flush_timer_descriptors(RunState& run, int process) {
  for (const TimerDescriptor& each : listed(run)) {
    Timer& timer = run.timer_slots[each.timer];
    if (each.process != process || timer.unheard == 0) continue;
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
