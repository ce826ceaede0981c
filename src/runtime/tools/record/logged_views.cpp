// The part of Views that deals with large objects, whose writes are logged.
#include "runtime/tools/record/exit_writes.h"
#include "runtime/tools/record/views.h"

namespace skidless::record {

bool Views::can_stamp(Object& object) {
  if (object.tracking != Object::Tracking::Logged) return false;
  if (stamps_.attach(journal_.runner().thread->own_fds->get(guest::OwnFd::TraceState))) return true;
  object.tracking = Object::Tracking::Opaque;
  return false;
}

void Views::stamp(Object& object, Extent extent) {
  if (!stamps_.mark(object, extent)) distrust_stamps();
}

// For a change that a call has made. This process may have had no need of a stamp for its turn.
void Views::stamp_for_others(Object& object, Extent extent) {
  if (extent.start >= extent.end || !has_run_turn || !object.is_contended || !can_stamp(object)) return;
  seen_.stamp = stamps_.advance(journal_.runner().key).stamp;
  stamp(object, extent);
}

std::span<const Views::Entry> Views::logged_from(GuestAddr address) const {
  return {std::ranges::upper_bound(logged_, address, {}, [](const Entry& entry) { return entry.range.end; }),
          logged_.end()};
}

void Views::stored(GuestRange range) {
  for (const Entry& entry : logged_from(range.start)) {
    if (entry.range.start >= range.end) break;
    const GuestRange part = range.clipped_to(entry.range);
    bool is_news = false;
    for (GuestAddr line{align_down(part.start.raw, kLineSize)}; line < part.end; line = line + kLineSize)
      is_news |= known_.note_own_write(line);
    if (is_news) stamp(entry.value->object(), entry.value->extent_of(part));
  }
}

void Views::stored_anywhere() {
  for (const Entry& entry : logged_) entry.value->object().tracking = Object::Tracking::Opaque;
}

void Views::stack_moved(GuestAddr sp) {
  const std::span<const Entry> above = logged_from(sp - 1);
  if (!above.empty() && above[0].range.start < sp)
    above[0].value->object().tracking = Object::Tracking::Opaque;
}

void Views::record_stamped(const Entry& entry) {
  const View& view = *entry.value;
  changes_.clear();
  stamps_.find_changes(view.object(), view.extent_of(entry.range), seen_.stamp, changes_);
  // The replay's other views of the object would change what this one has.
  const bool can_know = view.is_shared && view.hold.use_count() == 1;
  for (const Extent change : changes_) known_.prefetch(view.range_of(change).start);
  for (const Extent change : changes_) {
    const GuestRange lines = view.range_of(change).clipped_to(entry.range);
    if (!can_know || lines.size() >= trace::kMaxBytes || !known_.record(lines, journal_))
      record_all_but_holes(view, lines, -1);
  }
}

// At the start of a turn, once each view has a copy or needs none.
void Views::start_logging() {
  const WriteStamps::Time now = stamps_.time();
  bool takes_a_stamp = false;
  logged_.clear();
  for (const Entry& entry : watched_) {
    const View& view = *entry.value;
    if (view.state != View::Copy::Needless) continue;
    for (const GuestRange range : distrusted_) {
      if (range.overlaps(entry.range)) record_all_but_holes(view, range.clipped_to(entry.range), -1);
    }
    if (!has_run_turn || !view.object().is_contended) continue;
    takes_a_stamp = true;
    if (!std::exchange(knows_lines_, true)) known_.clear();
    const bool has_stamps = can_stamp(view.object());
    if (!has_stamps || now.epoch != seen_.epoch) {
      record_all_but_holes(view, entry.range, -1);
    } else if (now.stamp != seen_.stamp) {
      record_stamped(entry);
    }
    if (has_stamps && view.is_shared) logged_.push_back(entry);
  }
  distrusted_.clear();
  seen_ = takes_a_stamp ? stamps_.advance(journal_.runner().key) : now;
  window_ =
      logged_.empty() ? GuestRange{} : GuestRange{logged_.front().range.start, logged_.back().range.end};
}

void Views::finish_logging() {
  const Context& runner = journal_.runner();
  if (!logged_.empty()) {
    known_.read_own_writes();
    // Marks were lost during the turn. Whoever ran meanwhile, if this process was stopped, must look again.
    if (stamps_.time().epoch != seen_.epoch) distrust_stamps();
  }
  if (std::ranges::none_of(watched_, [](const Entry& entry) { return entry.value->is_logged(); })) return;
  // If SIGKILL comes, the kernel writes to these, and tells nobody.
  for (const GuestAddr word : words_written_at_death(*runner.exit_addresses)) {
    const Entry* entry = views_.find(word);
    if (entry != nullptr && entry->value->is_shared && can_stamp(entry->value->object()))
      stamps_.mark_for_good(entry->value->object(), entry->value->extent_of({word, word}).start, runner.key);
  }
}

}  // namespace skidless::record
