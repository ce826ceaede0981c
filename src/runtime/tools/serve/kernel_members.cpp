#include "runtime/tools/serve/kernel_members.h"

#include <sys/ioctl.h>

namespace skidless::serve {
namespace {

int descriptor_of(const LockedCaller& locked, const Event& event) {
  for (const auto& [fd, held] : locked.own.fds.load()->events) {
    if (held == &event) return fd;
  }
  locked.thread.machine.refuse("the kernel's part of a mixed group of events",
                               "this process has no descriptor for it");
  return -1;
}

// Where the event stands in the group that the kernel knows.
size_t place_among_kernels(const Event& event) {
  if (!event.leader->is_kernels || event.leader == &event) return 0;
  const auto& siblings = event.leader->siblings;
  return 1 + std::count_if(siblings.begin(), std::ranges::find(siblings, &event),
                           [](const Event* each) { return each->is_kernels; });
}

}  // namespace

perf::Value kernels_value(const LockedCaller& locked, const Event& event) {
  const int fd = descriptor_of(locked, event);
  const uint64_t format = event.attr.read_format;
  const bool group = (format & PERF_FORMAT_GROUP) != 0;
  std::vector<uint64_t> words(perf::read_size(format, 1 + event.leader->siblings.size()));
  sys::call(SYS_read, fd, words.data(), words.size() * sizeof(uint64_t));

  perf::Value value;
  value.totals.count = words[group ? perf::read_size(format, place_among_kernels(event)) : 0];
  auto times = words.begin() + 1;
  if ((format & PERF_FORMAT_TOTAL_TIME_ENABLED) != 0) value.totals.time_enabled = *times++;
  if ((format & PERF_FORMAT_TOTAL_TIME_RUNNING) != 0) value.totals.time_running = *times;
  sys::call(SYS_ioctl, fd, PERF_EVENT_IOC_ID, &value.id);
  return value;
}

long kernels_ioctl(const LockedCaller& locked, const Event& event, uint64_t request) {
  return sys::call(SYS_ioctl, descriptor_of(locked, event), request, 0);
}

void gate_kernel_members(const LockedCaller& locked, const Event& leader) {
  if (leader.is_kernels) return;
  for (const Event* sibling : leader.siblings) {
    if (!sibling->is_kernels) continue;
    const bool runs = leader.first->enabled && sibling->first->enabled;
    kernels_ioctl(locked, *sibling, runs ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
  }
}

}  // namespace skidless::serve
