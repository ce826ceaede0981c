#include "runtime/tools/record/epochs.h"

#include "base/clock.h"
#include "base/text.h"
#include "common/trace/window.h"
#include "runtime/guest/signals/faults_allowed.h"
#include "runtime/tools/snapshot/snapshot.h"

namespace skidless::record {
namespace {

bool is_epoch_over(const RunState& run) {
  const trace::KeepLast& keep = run.session.keep_last;
  // The trace holds two.
  if (keep.bytes != 0) return run.epoch_bytes.load(std::memory_order_relaxed) >= keep.bytes / 2;
  return monotonic_time() >= run.session.start_time + run.epoch_start + keep.nanoseconds;
}

void begin_epoch(RunState& run, Journal& journal) {
  const sync::RobustLockGuard guard(run.epoch_lock, journal.runner().key);
  if (!is_epoch_over(run)) return;
  const trace::Window window{run.epoch, run.epoch + 1, static_cast<uint32_t>(run.session.first_pid)};
  if (const long error = trace::write_window(journal.directory(), window); error < 0)
    return journal.fail(error);
  run.epoch = window.last;
  run.epoch_bytes = 0;
  run.epoch_start = monotonic_time() - run.session.start_time;
  trace::remove_epochs_before(journal.directory(), window.first);
}

// None while a thread has yet to start.
std::vector<Context*> living_contexts(guest::Machine& machine, int unborn) {
  std::vector<Context*> contexts;
  if (unborn != 0) return contexts;
  const Lock lock(machine.mutex);
  for (const auto& [thread, owner] : machine.threads()) {
    if (Context* context = find_context(*thread); context != nullptr && context->is_alive)
      contexts.push_back(context);
  }
  return contexts;
}

snapshot::ThreadState state_of(const Context& context) {
  snapshot::ThreadState state{context.thread, text_of(context.name), context.thread->cpu.registers};
  if (!context.event) return state;
  state.registers = context.event->registers.value_or(state.registers);
  if (context.event->instruction_length) state.call = context.event->begun;
  return state;
}

void take_snapshot(Recording& recording, Context& runner, std::span<Context* const> contexts) {
  Journal& journal = recording.journal;
  const guest::FaultsAllowed allowed(true);
  recording.views.record_rings();
  snapshot::Source source{.map = *journal.memory_map,
                          .left_out = recording.views.watched_ranges(),
                          .write_the_rest = [&] { recording.views.record_whole(); }};
  for (Context* context : contexts) {
    journal.catch_up_with(*context);
    source.threads.push_back(state_of(*context));
    context->has_stale_stream |= context->thread->own_fds != runner.thread->own_fds;
  }
  source.sequence = recording.run.session.sequence++;
  journal.begin_snapshot(recording.run.epoch);
  snapshot::write(runner.thread->machine, std::move(source),
                  [&](const trace::Record& record) { journal.append(record); });
  journal.end_snapshot();
}

}  // namespace

void follow_epochs(Recording& recording, Context& context) {
  RunState& run = recording.run;
  Journal& journal = recording.journal;
  if (journal.has_failed()) return;
  if (is_epoch_over(run)) begin_epoch(run, journal);
  if (run.epoch.load(std::memory_order_relaxed) == journal.epoch() || journal.has_failed()) return;
  const std::vector<Context*> contexts = living_contexts(context.thread->machine, recording.unborn_threads);
  if (contexts.empty()) return;
  const uint64_t start = monotonic_time();
  take_snapshot(recording, context, contexts);
  // Otherwise a large process could do nothing else.
  run.epoch_start += monotonic_time() - start;
}

}  // namespace skidless::record
