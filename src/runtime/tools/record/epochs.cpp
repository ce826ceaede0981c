#include "runtime/tools/record/epochs.h"

#include <set>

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

void remove_unneeded_files(RunState& run, int directory, const trace::Window& window) {
  if (run.has_lost_a_file_use) return;
  std::set<trace::FileHash> needed;
  for (FileUse& use : run.file_uses()) {
    if (!use.is_taken) continue;
    // Whoever maps it will name it in a snapshot.
    if (const Object* object = find_object(run, use.object); object != nullptr && object->mappers != 0)
      use.last_needed = window.last;
    if (use.last_needed >= window.first) needed.insert(use.stored);
  }
  for (FileUse& use : run.file_uses()) {
    if (!use.is_taken || use.last_needed >= window.first) continue;
    if (Object* object = find_object(run, use.object)) object->is_stored = false;
    if (!needed.contains(use.stored))
      sys::call(SYS_unlinkat, directory, trace::stored_name(use.stored).c_str(), 0);
    use.is_taken = false;
  }
}

void begin_epoch(RunState& run, Journal& journal) {
  const sync::RobustLockGuard guard(run.epoch_lock, journal.runner().key);
  if (!is_epoch_over(run)) return;
  const trace::Window window{run.epoch, run.epoch + 1, static_cast<uint32_t>(run.session.first_pid)};
  if (const long error = journal.write_window(window); error < 0) return journal.fail(error);
  run.epoch = window.last;
  run.epoch_bytes = 0;
  run.epoch_start = monotonic_time() - run.session.start_time;
  trace::remove_epochs_before(journal.directory(), window.first);
  remove_unneeded_files(run, journal.directory(), window);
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

void FileUses::note(FileId object, const trace::FileHash& stored) {
  constexpr size_t kPlaces = 32;
  if (!lock_) return;
  const std::span<FileUse> all = run_.file_uses();
  const std::span<FileUse> places =
      all.subspan((stored.low + object.inode * kPlaces) % (all.size() - kPlaces), kPlaces);
  FileUse& use = *std::ranges::min_element(places, {}, [&](const FileUse& each) {
    return !each.is_taken ? 1 : each.stored == stored && each.object == object ? 0 : 2;
  });
  if (use.is_taken && (use.stored != stored || use.object != object)) {
    run_.has_lost_a_file_use = true;
  } else {
    use = {stored, object, run_.epoch, true};
  }
}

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
