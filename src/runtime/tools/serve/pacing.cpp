#include "runtime/tools/serve/pacing.h"

#include "common/perf/attributes.h"
#include "runtime/engine/event_needs.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/tasks.h"

namespace skidless::serve {
namespace {

// A thread looks at least this often whether another has changed its counters.
constexpr uint64_t kBetweenLooks = uint64_t{1} << 20;

// What the translated code must do for the thread's counters.
struct Needs {
  counts::EventSet events;
  std::vector<pmu::BranchFilter> branch_filters;
  bool per_cpu = false;
  bool predictions = false;
};

// Disabled counters count too: a change of mind empties the code cache.
Needs needs_of(const Task& task) {
  Needs needs;
  task.for_each_counter([&](const Counter& counter) {
    needs.per_cpu |= counter.spec.cpu >= 0;
    if (counter.spec.source != pmu::CounterSpec::Source::Hardware) return;
    needs.events.bits |= counter.spec.events().bits;
    if (perf::wants_memory_details(counter.event->attr)) needs.events.add(counts::Event::CacheMisses);
    if (const auto filter = perf::branch_filter_of(counter.event->attr)) {
      needs.branch_filters.push_back(*filter);
      needs.predictions |= (counter.event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_NO_FLAGS) == 0;
    }
  });
  return needs;
}

void refuse_outer_ids(const LockedCaller& locked) {
  locked.own.for_each_counter([&](const Counter& counter) {
    const Event& event = *counter.event;
    if (event.is_kernels || event.pid_space == locked.own.pid_space() ||
        (event.attr.sample_type & PERF_SAMPLE_TID) == 0)
      return;
    locked.thread.machine.refuse("the outer ids of a thread in an inner pid namespace",
                                 "its samples and records have the ids that it sees itself");
  });
}

void synchronize(const Caller& caller) {
  Context& context = caller.context;
  // Most threads have no counters. They keep away from the lock, so they are never stopped with it.
  if (!context.has_counters && !context.suspects_a_death && context.task->seen == context.task->changes) {
    context.next_look = caller.thread.cpu.retired() + kBetweenLooks;
    return;
  }
  std::optional<Needs> needs;
  {
    LockedCaller locked(caller);
    Task& own = locked.own;
    if (std::exchange(context.suspects_a_death, false)) remove_dead_tasks(locked);
    if (own.seen != own.changes || context.next_look == InsnCount{}) {
      needs = needs_of(own);
      refuse_outer_ids(locked);
      context.has_per_cpu_events = needs->per_cpu;
    }
    context.has_counters = !own.pmu().empty();
    locked.catch_up(false);
    own.edit_pmu().schedule();
    context.counts_waits = false;
    own.for_each_counter([&](const Counter& counter) {
      context.counts_waits |= counter.active && counter.spec.source == pmu::CounterSpec::Source::Waits;
      if (&counter == counter.event->first) update_page(*counter.event, false);
    });
    context.plan = own.pmu().plan();
    own.seen = own.changes.load();
  }
  context.next_look = caller.thread.cpu.retired() + kBetweenLooks;
  if (!needs) return;
  context.log_branches(needs->branch_filters);
  if (needs->predictions) context.predict_with(caller.thread.cpu.geometry());
  engine::CodeCache& cache = caller.thread.machine.space.cache();
  engine::count_events(needs->events, cache);
  if (!needs->branch_filters.empty()) cache.add_once(engine::branch_log());
}

pmu::Plan::Step next_step(const Caller& caller) {
  engine::Cpu& cpu = caller.thread.cpu;
  const pmu::Plan& plan = caller.context.plan;
  if (plan.watches_other_events())
    return plan.next_step(cpu.slot().counts(), std::bind_front(&engine::Cpu::hold_short_of, &cpu));
  counts::Counts now;
  now[counts::Event::Instructions] = cpu.retired().raw;
  return plan.next_step(now);
}

}  // namespace

InsnCount next_deadline(const Caller& caller) {
  Context& context = caller.context;
  Task& task = *context.task;
  const engine::Cpu& cpu = caller.thread.cpu;
  // Either we see a change now, or its maker sees this and waits for us.
  task.is_in_guest_code = true;
  // Coming to rest just short of a look would cost steps, and gain nothing.
  if (task.changes != task.seen || cpu.retired() + engine::kMaxBetweenChecks >= context.next_look)
    synchronize(caller);
  pmu::Plan::Step step = next_step(caller);
  while (step.instructions == 0) {
    synchronize(caller);
    step = next_step(caller);
  }
  if (step.may_write_pebs_record) context.remember_state(cpu);
  return cpu.retired() + std::min(step.instructions, context.next_look - cpu.retired());
}

}  // namespace skidless::serve
