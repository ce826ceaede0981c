#include "runtime/tools/record/views.h"

#include <sys/mman.h>

#include <cstring>

#include "runtime/tools/record/mapped_files.h"
#include "runtime/tools/snapshot/holes.h"

namespace skidless::record {
namespace {

using guest::layout::kEverywhere;
// Up to here, views are compared, even if no other process of the run has them. That finds outsiders.
constexpr uint64_t kCheapToCompare = 256 * kKiB;

bool is_all_zero(trace::Bytes bytes) {
  return bytes[0] == std::byte{} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Views::Hold::~Hold() {
  owner.objects().release(*object);
  owner.holds_.erase(id);
}

GuestRange Views::View::range_of(Extent extent) const {
  const auto address = [&](uint64_t at) {
    return range.start + std::min(std::max(at, offset) - offset, range.size());
  };
  return {address(extent.start), address(extent.end)};
}

GuestRange Views::View::range_of(const Part& part) const {
  const GuestRange bytes = range_of(part.extent);
  if (part.object != hold->object || bytes.empty()) return {};
  return {bytes.start.page_down(), bytes.end.page_up()};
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
    if (addition.is_shared && addition.range.overlaps(engine::kUnlogged))
      held->object->tracking = Object::Tracking::Opaque;
    auto compared = Object::Tracking::Compared;
    if (watched_size_ + addition.range.size() > kCheapToCompare && addition.id.device != kRingDevice &&
        run_.session.stamps_size != 0)
      held->object->tracking.compare_exchange_strong(compared, Object::Tracking::Logged);
    has_news_ |= table.has_news();
  }
  needs_review_ |= held->object->is_live;
  forget(addition.range);
  const auto view =
      std::make_shared<View>(View{held, addition.range, addition.offset, addition.is_shared, addition.is_zero,
                                  addition.is_in_memory, held->object->is_live ? addition.fd : -1});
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
    found.push_back({.range = part,
                     .id = view->hold->id,
                     .offset = view->extent_of(part).start,
                     .is_shared = view->is_shared,
                     .is_in_memory = view->is_in_memory});
  return found;
}

void Views::distrust(GuestRange range) {
  for (const Entry& entry : watched_) {
    if (!entry.range.overlaps(range)) continue;
    if (entry.value->state == View::Copy::Needless) {
      distrusted_.push_back(range.clipped_to(entry.range));
    } else {
      entry.value->state = View::Copy::Unknown;
    }
    needs_review_ = true;
  }
}

void Views::distrust_private(GuestRange range) {
  for (const Entry& entry : views_.within(range)) {
    if (!entry.value->is_shared) distrust(entry.range);
  }
}

void Views::note_removal(GuestRange range) {
  // It punches a hole in the file even through a read-only mapping.
  make_writable(range);
  distrust(range);
  for (const auto& [part, view] : views_.within(range))
    stamp_for_others(view->object(), view->extent_of(part));
}

void Views::note_truncation(Object& object) {
  for (const Entry& entry : watched_) {
    if (entry.value->hold->object == &object) distrust(entry.range);
  }
  stamp_for_others(object, {});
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

void Views::make_copy(View& view) {
  auto copy = Mapping::anonymous(view.range.size());
  view.copy = copy ? std::move(*copy) : Mapping();
  view.state = copy ? View::Copy::Lapsed : View::Copy::Needless;
  if (!copy) journal_.fail(-ENOMEM);
}

void Views::start_watching(View& view) {
  view.state = view.is_zero ? View::Copy::Needless : View::Copy::Unknown;
  if (view.is_zero && !view.is_logged()) make_copy(view);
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
  needs_review_ = any_contended_ = knows_lines_ = false;
  logged_.clear();
  window_ = {};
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

// Past the end of a file, the replay gets zeros. They are right if the file grows.
void Views::record_all(const View& view, GuestRange range) {
  for (const GuestRange piece : readable(range)) {
    GuestRange zeros{piece.start, piece.start};
    const auto add_zeros = [&](GuestAddr next) {
      if (!zeros.empty()) journal_.add(trace::Zero{zeros});
      zeros = {next, next};
    };
    for (GuestAddr at = piece.start, end; at < piece.end; at = end) {
      end = std::min(at.page_down() + kPageSize, piece.end);
      const std::span<std::byte> bytes = journal_.buffer().first(end - at);
      const bool is_there = engine::read_guest(at, bytes.data(), bytes.size());
      if (!is_there) end = piece.end;
      if (!is_there || (bytes.size() == kPageSize && is_all_zero(bytes))) {
        zeros.end = end;
        continue;
      }
      add_zeros(end);
      journal_.add_bytes(at, bytes);
      if (view.copy.size() != 0) std::memcpy(view.copy_of(at), bytes.data(), bytes.size());
    }
    zeros.start = zeros.start.page_up();
    zeros.end = zeros.end.page_down();
    add_zeros({});
  }
}

// A copy must be all zeros.
void Views::record_all_but_holes(const View& view, GuestRange range, int fd) {
  known_.forget(range);
  std::vector<GuestRange> holes;
  if (range.size() >= trace::kMaxBytes) {
    struct stat status {};
    if (fd >= 0 && sys::call(SYS_fstat, fd, &status) == 0 && id_of(status) == view.hold->id) {
      holes = holes_in_file(fd, range, view.extent_of(range).start, kPageSize);
    } else if (view.is_in_memory) {
      holes = snapshot::holes_in_memory(range);
    }
  }
  for (const GuestRange hole : holes) journal_.add(trace::Zero{hole});
  for (const GuestRange data : snapshot::without(range, holes)) record_all(view, data);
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
        return at < kPageSize && std::memcmp(&now[at], known + at, kLineSize) != 0;
      };
      for (size_t start = 0, end = 0; start < kPageSize; start = end + kLineSize) {
        for (end = start; differs(end);) end += kLineSize;
        journal_.add_bytes(page + start, std::span(now).subspan(start, end - start));
      }
      std::memcpy(known, now.data(), kPageSize);
    }
  }
  return changed;
}

void Views::remember_watched() {
  finish_logging();
  for (const Entry& entry : watched_) {
    View& view = *entry.value;
    if (view.copy.size() == 0 || view.state == View::Copy::Unknown || view.is_ring()) continue;
    view.state = is_compared(view) ? View::Copy::Current : View::Copy::Lapsed;
    if (view.state == View::Copy::Current) refresh(view, entry.range);
  }
}

void Views::record_watched() {
  for (const Entry& entry : watched_) {
    View& view = *entry.value;
    const bool is_logged = view.is_logged();
    if (view.state == View::Copy::Unknown || (view.state == View::Copy::Needless) != is_logged ||
        (view.state == View::Copy::Lapsed && view.object().is_contended)) {
      record_afresh(view, is_logged);
    } else if (view.state == View::Copy::Current && !view.is_ring()) {
      if (record_differences(view, entry.range) && !view.object().is_contended)
        warn_of_outside_writer(*journal_.runner().thread, entry.range.start);
    }
  }
  start_logging();
  for (const Entry& entry : watched_) {
    Object& object = entry.value->object();
    if (!any_contended_ || !object.is_contended || object.mappers != 1 || object.has_stranger) continue;
    objects().calm(object);
    needs_review_ = true;
  }
}

void Views::record_afresh(View& view, bool is_logged) {
  view.copy = {};
  if (!is_logged) make_copy(view);
  view.state = view.copy.size() != 0 ? View::Copy::Current : View::Copy::Needless;
  for (const Entry& entry : watched_) {
    if (entry.value.get() == &view) record_all_but_holes(view, entry.range, view.fd);
  }
  view.fd = -1;
}

void Views::remember(const Part& part) {
  for (const Entry& entry : watched_) {
    if (entry.value->copy.size() != 0)
      refresh(*entry.value, entry.range.clipped_to(entry.value->range_of(part)));
  }
}

void Views::record_changes(const Part& part, int fd) {
  // The kernel clears the rest of what was the last page.
  const Extent changed{part.extent.start,
                       part.is_new_hole ? align_up(part.extent.start, kPageSize) : part.extent.end};
  for (const auto& [range, view] : watched_) {
    if (view->copy.size() != 0) {
      record_differences(*view, range.clipped_to(view->range_of(part)));
    } else if (const GuestRange bytes = range.clipped_to(view->range_of(changed));
               &view->object() == part.object && !bytes.empty()) {
      record_all_but_holes(*view, bytes, view->is_shared ? fd : -1);
    }
  }
  stamp_for_others(*part.object, changed);
}

std::vector<GuestRange> Views::watched_ranges() const {
  std::vector<GuestRange> ranges;
  ranges.reserve(watched_.size());
  for (const Entry& entry : watched_) ranges.push_back(entry.range);
  return ranges;
}

void Views::record_whole() {
  for (const Entry& entry : watched_) record_all_but_holes(*entry.value, entry.range, -1);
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
