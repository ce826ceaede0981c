#include "runtime/tools/record/views.h"

#include <sys/mman.h>

#include <cstring>

#include "runtime/tools/record/mapped_files.h"

namespace skidless::record {
namespace {

using guest::layout::kEverywhere;
// Up to here, views are compared even if no other process of the run has them. That finds outsiders.
constexpr uint64_t kCheapToCompare = 256 * kKiB;
constexpr size_t kLine = 64;

bool is_all_zero(trace::Bytes bytes) {
  return bytes[0] == std::byte{} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Views::Hold::~Hold() {
  owner.objects().release(*object);
  owner.holds_.erase(id);
}

GuestRange Views::View::range_of(const Part& part) const {
  const auto address = [&](uint64_t at) {
    return range.start + std::min(std::max(at, offset) - offset, range.size());
  };
  if (part.object != hold->object) return {};
  return {address(part.start).page_down(), address(part.end).page_up()};
}

Object* Views::hold(Objects& table, FileId id) {
  if (Object* object = table.hold(id)) return object;
  // Others could change it unseen.
  journal_.fail(-ENFILE);
  static Object spare;
  spare.mappers++;
  return &spare;
}

Object& Views::add(const Addition& addition) {
  std::shared_ptr<Hold> held = holds_[addition.id].lock();
  {
    Objects table = objects();
    if (!held) {
      held = std::make_shared<Hold>(*this, addition.id, hold(table, addition.id), ++last_number_);
      holds_[addition.id] = held;
    }
    if (addition.makes_live) table.make_live(*held->object, false);
    has_news_ |= table.has_news();
  }
  needs_review_ |= held->object->is_live;
  forget(addition.range);
  const auto view = std::make_shared<View>(
      View{held, addition.range, addition.offset, addition.is_shared, addition.is_zero});
  if (held->object->is_live) view->holes = addition.holes;
  views_.set(addition.range, view);
  return *held->object;
}

void Views::forget(GuestRange range) {
  views_.erase(range);
  if (std::ranges::none_of(watched_, [&](const Entry& entry) { return entry.range.overlaps(range); })) return;
  watched_ = views_.within(kEverywhere);
  std::erase_if(watched_, [](const Entry& entry) { return entry.value->state == View::Copy::Unwatched; });
  needs_review_ = true;
}

std::vector<Views::Addition> Views::within(GuestRange range) const {
  std::vector<Addition> found;
  for (const auto& [part, view] : views_.within(range))
    found.push_back({part, view->hold->id, view->offset + (part.start - view->range.start), view->is_shared});
  return found;
}

void Views::distrust(GuestRange range) {
  for (const Entry& entry : watched_) {
    if (!entry.range.overlaps(range)) continue;
    entry.value->state = View::Copy::Unknown;
    needs_review_ = true;
  }
}

void Views::distrust(const Object& object) {
  for (const Entry& entry : watched_) {
    if (entry.value->hold->object == &object) distrust(entry.range);
  }
}

void Views::make_writable(GuestRange range) {
  for (const Entry& entry : views_.within(range)) {
    if (entry.value->is_shared) note_writer(*entry.value->hold->object, false);
  }
}

void Views::note_writer(Object& object, bool is_stranger) {
  if (object.is_live && (object.has_stranger || !is_stranger)) return;
  Objects table = objects();
  table.make_live(object, is_stranger);
  has_news_ |= table.has_news();
  needs_review_ = true;
}

void Views::hold_all() {
  Objects table = objects();
  for (const auto& [id, weak] : holds_) weak.lock()->object = hold(table, id);
  has_news_ |= table.has_news();
  needs_review_ |= any_watched();
}

void Views::release_all() {
  Objects table = objects();
  for (const auto& [id, weak] : holds_) table.release(*weak.lock()->object);
}

std::vector<guest::Areas::Entry> Views::areas_within(GuestRange range) const {
  return journal_.runner().thread->machine.space.areas().within(range);
}

std::vector<GuestRange> Views::readable(GuestRange range) const {
  std::vector<GuestRange> ranges;
  for (const guest::Areas::Entry& area : areas_within(range)) {
    if (area.value.protection != PROT_NONE) ranges.push_back(area.range);
  }
  return ranges;
}

void Views::start_watching(View& view) {
  auto copy = Mapping::anonymous(view.range.size());
  if (!copy) return journal_.fail(-ENOMEM);
  view.copy = std::move(*copy);
  view.state = view.is_zero ? View::Copy::Lapsed : View::Copy::Unknown;
  // The replay's mappings of the object must now show each other's stores, and no longer the stored file.
  for (const Entry& entry : views_.within(view.range)) {
    if (entry.value.get() != &view) continue;
    for (const guest::Areas::Entry& area : areas_within(entry.range)) {
      journal_.add(trace::Map{.range = area.range,
                              .protection = static_cast<uint32_t>(area.value.protection),
                              .backing = view.is_shared ? trace::Backing::Shared : trace::Backing::Anonymous,
                              .object = view.hold->number,
                              .offset = view.offset + (area.range.start - view.range.start)});
    }
  }
}

void Views::review() {
  needs_review_ = any_contended_ = false;
  watched_.clear();
  watched_size_ = 0;
  for (const Entry& entry : views_.within(kEverywhere)) {
    View& view = *entry.value;
    const Object& object = *view.hold->object;
    if (object.is_live && view.state == View::Copy::Unwatched) start_watching(view);
    if (view.state == View::Copy::Unwatched) continue;
    watched_.push_back(entry);
    watched_size_ += entry.range.size();
    any_contended_ |= object.is_contended;
  }
}

bool Views::is_compared(const View& view) const {
  return watched_size_ <= kCheapToCompare || view.hold->object->is_contended;
}

// Past the end of a file there is nothing to read, and the copy keeps what the replay has.
void Views::refresh(const View& view, GuestRange range) {
  for (const GuestRange piece : readable(range))
    std::ignore = engine::read_guest(piece.start, view.copy_of(piece.start), piece.size());
}

void Views::record_all(const View& view, GuestRange range) {
  for (const GuestRange piece : readable(range)) {
    const GuestAddr end =
        piece.start + engine::read_guest_prefix(piece.start, view.copy_of(piece.start), piece.size());
    const auto is_zero = [&](GuestAddr page) { return is_all_zero({view.copy_of(page), kPageSize}); };
    for (GuestRange run{piece.start, piece.start}; run.end < end; run.start = run.end) {
      const bool zero = is_zero(run.start);
      while (run.end < end && is_zero(run.end) == zero) run.end = run.end + kPageSize;
      if (zero) {
        journal_.add(trace::Zero{run});
      } else {
        journal_.add_bytes(run.start, {view.copy_of(run.start), run.size()});
      }
    }
  }
}

void Views::record_all_but_holes(const View& view, GuestRange range) {
  // Another process may have filled them since.
  if (view.hold->object->is_contended) return record_all(view, range);
  for (const GuestRange hole : view.holes) journal_.add(trace::Zero{hole});
  for (const GuestRange data : without(range, view.holes)) record_all(view, data);
}

bool Views::record_differences(const View& view, GuestRange range) {
  std::array<std::byte, kPageSize> now;
  bool changed = false;
  for (const GuestRange piece : readable(range)) {
    for (GuestAddr page = piece.start; page < piece.end; page = page + kPageSize) {
      if (!engine::read_guest(page, now.data(), kPageSize)) break;
      std::byte* known = view.copy_of(page);
      if (std::memcmp(now.data(), known, kPageSize) == 0) continue;
      changed = true;
      const auto differs = [&](size_t at) {
        return at < kPageSize && std::memcmp(&now[at], known + at, kLine) != 0;
      };
      for (size_t start = 0, end = 0; start < kPageSize; start = end + kLine) {
        for (end = start; differs(end);) end += kLine;
        journal_.add_bytes(page + start, std::span(now).subspan(start, end - start));
      }
      std::memcpy(known, now.data(), kPageSize);
    }
  }
  return changed;
}

void Views::remember_watched() {
  for (const Entry& entry : watched_) {
    View& view = *entry.value;
    if (view.state == View::Copy::Unknown || view.is_ring()) continue;
    view.state = is_compared(view) ? View::Copy::Current : View::Copy::Lapsed;
    if (view.state == View::Copy::Current) refresh(view, entry.range);
  }
}

void Views::record_watched() {
  const auto is_out_of_date = [&](const View& view) {
    return view.state == View::Copy::Unknown ||
           (view.state == View::Copy::Lapsed && view.hold->object->is_contended);
  };
  for (const Entry& entry : watched_) {
    View& view = *entry.value;
    if (is_out_of_date(view)) {
      record_all_but_holes(view, entry.range);
      view.holes.clear();
    } else if (view.state == View::Copy::Current && !view.is_ring()) {
      if (record_differences(view, entry.range) && !view.hold->object->is_contended)
        warn_of_outside_writer(*journal_.runner().thread, entry.range.start);
    }
  }
  for (const Entry& entry : watched_) {
    if (is_out_of_date(*entry.value)) entry.value->state = View::Copy::Current;
    Object& object = *entry.value->hold->object;
    if (!any_contended_ || !object.is_contended || object.mappers != 1 || object.has_stranger) continue;
    objects().calm(object);
    needs_review_ = true;
  }
}

void Views::remember(const Part& part) {
  for (const Entry& entry : watched_)
    refresh(*entry.value, entry.range.clipped_to(entry.value->range_of(part)));
}

void Views::record_changes(const Part& part) {
  for (const Entry& entry : watched_)
    record_differences(*entry.value, entry.range.clipped_to(entry.value->range_of(part)));
}

void Views::record_rings() {
  for (const Entry& entry : watched_) {
    const View& view = *entry.value;
    // New data always moves the head, which is in the first page.
    if (view.is_ring() &&
        record_differences(view, GuestRange::sized(view.range.start, kPageSize).clipped_to(entry.range)))
      record_differences(view, entry.range);
  }
}

}  // namespace skidless::record
