#include "runtime/tools/serve/events.h"

#include "runtime/tools/serve/kernel_members.h"
#include "runtime/tools/serve/output.h"

namespace skidless::serve {
namespace {

Counter& add_counter(Event& event, Task& task, const pmu::CounterSpec& spec, Counter* leader, bool enabled,
                     uint64_t stream_id) {
  auto* counter = new Counter;
  counter->spec = spec;
  counter->event = &event;
  counter->task = &task;
  counter->stream_id = stream_id;
  if (task.pmu().empty()) task.rdpmc_indexes = 0;
  counter->rdpmc_index = task.rdpmc_indexes.edit()++;
  task.edit_pmu().add(*counter, leader);
  if (enabled) task.edit_pmu().enable(*counter);
  return *counter;
}

void leave_group(const LockedCaller& locked, Event& event) {
  if (event.leader != &event) event.leader->siblings.erase(&event);
  for (Event* sibling : event.siblings) {
    sibling->leader = sibling;
    const bool was_gated =
        sibling->is_kernels && !event.is_kernels && sibling->first->enabled && !event.first->enabled;
    if (was_gated && locked.own.serial == sibling->opener && !locked.own.has_ended)
      kernels_ioctl(locked, *sibling, PERF_EVENT_IOC_ENABLE);
  }
}

}  // namespace

Event& add_event(LockedCaller& locked, uint64_t id, const perf_event_attr& attr, const pmu::CounterSpec& spec,
                 Task& target, Event* leader) {
  auto* event = new Event{.id = id,
                          .attr = attr,
                          .opener = locked.own.serial,
                          .target = target.serial,
                          .pid_space = locked.own.pid_space()};
  locked.touch(target);
  event->first =
      &add_counter(*event, target, spec, leader != nullptr ? leader->first : nullptr, !attr.disabled, id);
  event->first->enables_on_exec = attr.enable_on_exec;
  event->leader = leader != nullptr ? leader : event;
  if (leader != nullptr) leader->siblings.push_back(event);
  locked.run.events.insert(id, event);
  return *event;
}

void release(LockedCaller& locked, Event& event) {
  if (--event.references.edit() != 0) return;
  locked.run.events.erase(event.id);
  leave_group(locked, event);
  send_output_to(event, nullptr);
  event.for_each_counter([&](Counter& counter) {
    if (counter.task != nullptr) {
      locked.touch(*counter.task);
      counter.task->edit_pmu().remove(counter);
    }
    delete &counter;
  });
  delete &event;
}

void inherit_counters(LockedCaller& locked, const Task& parent, Task& child, bool is_thread) {
  Counter* leader = nullptr;
  parent.for_each_counter([&](const Counter& original) {
    Event& event = *original.event;
    if (original.leader == &original) leader = nullptr;
    if (!event.attr.inherit || (event.attr.inherit_thread && !is_thread)) return;
    Counter& heir = add_counter(event, child, original.spec, leader, original.enabled, ++locked.run.last_id);
    heir.enables_on_exec = original.enables_on_exec;
    event.inherited.push_back(&heir);
    if (leader == nullptr) leader = &heir;
  });
}

void end_counter(Counter& counter) {
  Event& event = *counter.event;
  counter.task->edit_pmu();
  Task& task = *std::exchange(counter.task, nullptr);
  flush_pebs_buffer(counter, task);
  report_loss(counter, task);
  task.edit_pmu().remove(counter);
  if (&counter == event.first) {
    update_page(event, true);
  } else {
    const perf::Value value{counter.since_reset(counter.totals), event.id, event.lost};
    if (event.attr.inherit_stat)
      write_record(counter, task, perf::read_record(event.attr, origin_of(counter, task), {&value, 1}));
    event.of_ended_heirs.edit() += value.totals;
    event.inherited.erase(&counter);
    delete &counter;
  }
  if (event.has_ended()) wake_pollers(event);
}

perf::Value value_of(const LockedCaller& locked, const Event& event) {
  if (event.is_kernels) return kernels_value(locked, event);
  perf::Value value{event.of_ended_heirs.get(), event.id, event.lost};
  event.for_each_counter([&](const Counter& counter) {
    const bool is_current = counter.task == nullptr || counter.task == &locked.own || !counter.timed;
    value.totals += counter.since_reset(
        is_current ? counter.totals : counter.task->pmu().project(counter, locked.reading_of(*counter.task)));
  });
  return value;
}

}  // namespace skidless::serve
