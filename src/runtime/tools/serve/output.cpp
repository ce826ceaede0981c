#include "runtime/tools/serve/output.h"

#include <cstring>

#include "runtime/tools/serve/context.h"

namespace skidless::serve {
namespace {

constexpr int kCounterWidth = 48;

void announce_data(Ring& ring) {
  if (std::exchange(ring.readable, true)) return;
  for (const Event* writer : ring.writers) wake_pollers(*writer);
}

// Hardware counts up from minus its longest period, and clients rely on the offset being positive.
int64_t hardware_value(uint64_t count) {
  constexpr uint64_t kLongestPeriod = (uint64_t{1} << (kCounterWidth - 1)) - 1;
  return static_cast<int64_t>(count % kLongestPeriod - kLongestPeriod);
}

}  // namespace

perf::Origin origin_of(const Counter& counter, const Task& task) {
  const perf_event_attr& attr = counter.event->attr;
  return {.task = task.id(),
          .time = read_clock(attr.use_clockid ? attr.clockid : CLOCK_MONOTONIC),
          .id = counter.event->id,
          .stream_id = counter.stream_id,
          .cpu = static_cast<uint32_t>(counter.spec.cpu >= 0 ? counter.spec.cpu : real_cpu())};
}

void write_record(const Counter& counter, const Task& task, std::span<const std::byte> record) {
  Event& event = *counter.event;
  if (event.ring == nullptr || event.ring->buffer.data_size() == 0) return;
  switch (event.ring->buffer.write(record, event.attr, origin_of(counter, task))) {
    case perf::RingBuffer::Written::Lost: event.lost++; break;
    case perf::RingBuffer::Written::WithWakeup: announce_data(*event.ring); break;
    case perf::RingBuffer::Written::Quietly: break;
  }
}

void flush_pebs_buffer(Counter& counter, const Task& task) {
  for (std::span<const std::byte> rest = counter.pebs_buffer.take(); !rest.empty();) {
    perf_event_header header{};
    std::memcpy(&header, rest.data(), sizeof header);
    write_record(counter, task, rest.first(header.size));
    rest = rest.subspan(header.size);
  }
}

void report_loss(const Counter& counter, const Task& task) {
  const Event& event = *counter.event;
  if (event.ring != nullptr && event.lost != 0)
    event.ring->buffer.report_loss(event.attr, origin_of(counter, task));
}

void wake_pollers(const Event& event) {
  if (event.is_polled) shared_root().run->must_notify_pollers = true;
}

void send_output_to(Event& event, Ring* ring) {
  if (event.ring != nullptr) event.ring->writers.erase(&event);
  event.ring = ring;
  if (ring != nullptr) ring->writers.push_back(&event);
}

uint64_t rdpmc_value(uint64_t count) {
  return static_cast<uint64_t>(hardware_value(count)) % (uint64_t{1} << kCounterWidth);
}

void update_page(const Event& event, bool always) {
  if (event.ring == nullptr || event.ring->owner != &event) return;
  const Counter& counter = *event.first;
  const pmu::Totals totals = counter.since_reset(counter.totals);
  const bool is_hardware = counter.spec.source == pmu::CounterSpec::Source::Hardware;
  // rdpmc reads the PMU of the thread that runs it.
  const bool readable =
      is_hardware && counter.active && (event.target == event.opener || event.target == event.mapper);
  const uint32_t index = readable ? counter.rdpmc_index + 1 : 0;
  const int64_t offset =
      static_cast<int64_t>(totals.count) - (readable ? hardware_value(counter.totals.count) : 0);
  perf_event_mmap_page& page = event.ring->buffer.page();
  if (!always && page.index == index && page.offset == offset && totals.time_enabled == totals.time_running)
    return;

  std::atomic_ref(page.lock)++;
  page.index = index;
  page.offset = offset;
  // Clients divide by these.
  page.time_enabled = std::max<uint64_t>(totals.time_enabled, readable ? 1 : 0);
  page.time_running = std::max<uint64_t>(totals.time_running, readable ? 1 : 0);
  page.cap_user_rdpmc = is_hardware ? 1 : 0;
  page.pmc_width = kCounterWidth;
  std::atomic_ref(page.lock)++;
}

}  // namespace skidless::serve
