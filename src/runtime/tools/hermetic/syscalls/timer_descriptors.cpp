#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

std::span<TimerDescriptor> listed(World& world) {
  return {world.timer_descriptors.data(), world.timer_descriptor_count};
}

void drop_if(World& world, const auto& is_closed) {
  for (size_t i = world.timer_descriptor_count; i-- > 0;) {
    const TimerDescriptor each = world.timer_descriptors[i];
    if (!is_closed(each)) continue;
    world.timer_descriptors[i] = world.timer_descriptors[--world.timer_descriptor_count];
    if (std::ranges::count(listed(world), each.timer, &TimerDescriptor::timer) == 0)
      world.timer_slots[each.timer] = {};
  }
}

}  // namespace

Timer* timer_behind(const Caller& caller, int fd) {
  for (const TimerDescriptor& each : listed(caller.world)) {
    if (each.process == caller.task.process && each.fd == fd) return &caller.world.timer_slots[each.timer];
  }
  return nullptr;
}

bool add_timer_descriptor(const Caller& caller, int process, int fd, const Timer& timer) {
  World& world = caller.world;
  if (world.timer_descriptor_count == world.timer_descriptors.size()) {
    caller.refuse("another timer descriptor", "a hermetic run has room for 16384 at a time", ENOMEM);
    return false;
  }
  world.timer_descriptors[world.timer_descriptor_count++] = {
      process, fd, static_cast<uint32_t>(&timer - world.timer_slots.data())};
  return true;
}

void drop_timer_descriptors(World& world, int process, uint32_t first, uint32_t last) {
  drop_if(world, [&](const TimerDescriptor& each) {
    return each.process == process && first <= static_cast<uint32_t>(each.fd) &&
           static_cast<uint32_t>(each.fd) <= last;
  });
}

void drop_timer_descriptors_closed_by_exec(World& world, int process) {
  drop_if(world, [&](const TimerDescriptor& each) {
    // The runtime may have opened a file under that number since.
    struct stat file {};
    return each.process == process &&
           (sys::call(SYS_fstat, each.fd, &file) < 0 || (file.st_mode & S_IFMT) != 0);
  });
}

void inherit_timer_descriptors(const Caller& parent, int child) {
  for (const TimerDescriptor& each : listed(parent.world)) {
    if (each.process == parent.task.process)
      add_timer_descriptor(parent, child, each.fd, parent.world.timer_slots[each.timer]);
  }
}

void flush_timer_descriptors(World& world, int process) {
  for (const TimerDescriptor& each : listed(world)) {
    Timer& timer = world.timer_slots[each.timer];
    if (each.process != process || timer.unheard == 0) continue;
    sys::call(SYS_write, each.fd, &timer.unheard, sizeof timer.unheard);
    timer.unheard = 0;
    world.changes++;
  }
}

long refuse_foreign_timer(const Caller& caller) {
  return caller.refuse("a timer descriptor from another process",
                       "a hermetic run follows those through fork, exec and dup only", EINVAL);
}

}  // namespace skidless::hermetic
