#include "frontend/doctor/perf_event.h"

#include <fmt/core.h>

#include <atomic>
#include <cstring>

#include "base/units.h"
#include "frontend/doctor/workload.h"

namespace skidless::doctor {
namespace {

constexpr size_t kRingSize = 8 * kPageSize;

struct Reading {
  uint64_t count;
  uint64_t time_enabled;
  uint64_t time_running;
};

struct Sample {
  perf_event_header header;
  Reading reading;
};

}  // namespace

perf_event_attr attributes_for(const EventCode& code, uint64_t period) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = code.type;
  attr.config = code.config;
  attr.sample_period = period;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attr.disabled = 1;
  attr.pinned = 1;
  attr.exclude_kernel = 1;
  attr.exclude_hv = 1;
  return attr;
}

Measured<PerfEvent> PerfEvent::open(const perf_event_attr& attr, const PerfEvent* leader) {
  const int group = leader != nullptr ? leader->fd_.get() : -1;
  const long fd = sys::call(SYS_perf_event_open, &attr, 0, -1, group, PERF_FLAG_FD_CLOEXEC);
  if (sys::failed(fd)) {
    return Obstacle{.what = fmt::format("perf_event_open failed: {}.", describe_errno(fd)),
                    .error = static_cast<int>(-fd)};
  }
  return PerfEvent(Fd(fd));
}

Measured<PerfEvent> PerfEvent::open_sampler(const EventCode& code, uint64_t period) {
  perf_event_attr attr = attributes_for(code, period);
  attr.sample_type = PERF_SAMPLE_READ;
  auto event = open(attr);
  if (!event) return event;
  auto ring = Mapping::shared(event->fd_.get(), 0, kPageSize + kRingSize);
  if (!ring) {
    return Obstacle{.what = fmt::format("A ring buffer could not be mapped: {}.", ring.error().cause),
                    .remedy = "Raise kernel.perf_event_mlock_kb or `ulimit -l`."};
  }
  event->ring_ = std::move(*ring);
  return event;
}

void PerfEvent::enable() const { sys::call(SYS_ioctl, fd_.get(), PERF_EVENT_IOC_ENABLE, 0); }

void PerfEvent::disable() const { sys::call(SYS_ioctl, fd_.get(), PERF_EVENT_IOC_DISABLE, 0); }

Measured<uint64_t> PerfEvent::read() const {
  Reading reading{};
  const long size = sys::call(SYS_read, fd_.get(), &reading, sizeof reading);
  if (sys::failed(size))
    return Obstacle{fmt::format("An event could not be read: {}.", describe_errno(size))};
  // A pinned event that has lost its place reads as empty.
  if (size == 0 || reading.time_running == 0) {
    return Obstacle{.what = "The PMU has too few free counters.",
                    .remedy = "Stop other profilers, or free a counter with `sysctl kernel.nmi_watchdog=0`."};
  }
  return reading.count;
}

// One copy of this code, so that every count includes the same few instructions around the loop.
[[gnu::noinline]] Measured<uint64_t> PerfEvent::count_workload(uint64_t iterations) const {
  enable();
  spin(iterations);
  disable();
  return read();
}

// Nothing is ever consumed, so the buffer cannot wrap.
std::vector<uint64_t> PerfEvent::sampled_counts() const {
  auto& page = *reinterpret_cast<perf_event_mmap_page*>(ring_.data());
  const uint64_t end =
      std::min<uint64_t>(std::atomic_ref(page.data_head).load(std::memory_order_acquire), kRingSize);
  std::vector<uint64_t> counts;
  Sample sample{};
  for (uint64_t at = 0; at + sizeof sample <= end; at += sample.header.size) {
    std::memcpy(&sample, ring_.data() + kPageSize + at, sizeof sample);
    if (sample.header.size == 0) break;
    if (sample.header.type == PERF_RECORD_SAMPLE) counts.push_back(sample.reading.count);
  }
  return counts;
}

Measured<std::vector<uint64_t>> count_alone(const EventCode& code, uint64_t iterations, size_t runs) {
  std::vector<uint64_t> counts;
  while (counts.size() < runs) {
    const auto event = PerfEvent::open(attributes_for(code));
    if (!event) return event.error();
    const auto count = event->count_workload(iterations);
    if (!count) return count.error();
    counts.push_back(*count);
  }
  return counts;
}

}  // namespace skidless::doctor
