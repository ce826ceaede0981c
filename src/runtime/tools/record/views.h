// A process's mappings of files and of shared memory.
//
// Whatever someone else writes there is recorded as this stream's own input. So each process replays alone,
// whoever shared its memory. A small view finds such writes by comparing with a private copy. For a large
// one, every process logs its stores, and leaves word of them in the WriteStamps.
#pragma once

#include <map>

#include "base/mapping.h"
#include "runtime/engine/instrumentation/store_log.h"
#include "runtime/guest/memory/range_map.h"
#include "runtime/tools/record/known_lines.h"
#include "runtime/tools/record/objects.h"

namespace skidless::record {

class Views final : public engine::StoreObserver, public engine::WriteObserver {
 public:
  struct Addition {
    GuestRange range;
    FileId id;
    uint64_t offset = 0;
    bool is_shared = false;
    bool makes_live = false;
    bool is_zero = false;
    // The object has no disk behind it.
    bool is_in_memory = false;
    int fd = -1;
  };
  // Part of an object, by offset.
  struct Part {
    Object* object;
    Extent extent;
    // It lay past the end of the file, and holds zeros.
    bool is_new_hole = false;
  };

  Views(RunState& run, Journal& journal) : run_(run), journal_(journal) { journal.share_writes_with(*this); }

  // If the object is live, `review` and `record_changes` record the mapping and its contents.
  Object& add(const Addition& addition);
  void forget(GuestRange range);
  // In order, and clipped to `range`.
  std::vector<Addition> within(GuestRange range) const;
  bool maps(FileId id) const { return holds_.contains(id); }
  // The guest can now see these pages, or the kernel has replaced them.
  void distrust(GuestRange range);
  // The same, but only for those of private mappings.
  void distrust_private(GuestRange range);
  // The kernel has cleared these, for all who map them.
  void note_removal(GuestRange range);
  void note_truncation(Object& object);
  void make_writable(GuestRange range);
  // A call, or a process outside the run, changes the object.
  void note_writer(Object& object, bool is_stranger);

  // Around a fork, and an exec that may fail.
  void hold_all();
  void release_all();

  // Looks again at which objects are live, and which are contended.
  void review();
  bool needs_review() const { return needs_review_; }
  // Whether other processes must hear of something, since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  void add_news() { has_news_ = true; }
  bool any_watched() const { return !watched_.empty(); }
  bool any_contended() const { return any_contended_; }

  // Before others can write, and after. Large views that are ours alone are spared both.
  void remember() {
    if (any_watched()) remember_watched();
  }
  void record_changes() {
    if (any_watched()) record_watched();
  }
  // Around a call of our own that writes to a mapped file through `fd`.
  void remember(const Part& part);
  void record_changes(const Part& part, int fd);
  // For a snapshot.
  std::vector<GuestRange> watched_ranges() const;
  void record_whole();
  // The runtime writes to these between any two instructions.
  void record_rings();
  // The process before has lost the run's turn, perhaps with stores that it had not told of.
  void distrust_stamps() { stamps_.forget_all(journal_.runner().key); }

  // Whether the guest's code must have the store log, with this as its reader.
  bool needs_stores() const { return !window_.empty(); }
  void stored(GuestRange range) override;
  void stored_anywhere() override;
  void stack_moved(GuestAddr sp) override;
  void wrote(GuestAddr to, trace::Bytes bytes) override {
    if (window_.overlaps(GuestRange::sized(to, bytes.size()))) stored(GuestRange::sized(to, bytes.size()));
  }

  // Turns keeps this.
  bool has_run_turn = false;

 private:
  struct Hold {
    Views& owner;
    FileId id;
    Object* object;
    uint64_t number;  // as trace::Map has it

    Hold(Views& views, FileId own_id, Object* held, uint64_t own_number)
        : owner(views), id(own_id), object(held), number(own_number) {}
    ~Hold();
  };
  struct View {
    enum class Copy : uint8_t {
      Unwatched,
      Unknown,  // the replay's memory differs
      Current,  // it is what the replay has, as of the end of the last turn
      Lapsed,
      Needless,  // the stamps say what has changed
    };

    std::shared_ptr<Hold> hold;
    GuestRange range;  // as it was mapped; parts may be gone
    uint64_t offset;
    bool is_shared;
    bool is_zero;
    bool is_in_memory;
    int fd;  // until the call that has mapped it returns
    Copy state = Copy::Unwatched;
    Mapping copy;

    Object& object() const { return *hold->object; }
    bool is_ring() const { return hold->id.device == kRingDevice; }
    bool is_logged() const { return object().tracking == Object::Tracking::Logged; }
    std::byte* copy_of(GuestAddr address) const { return copy.data() + (address - range.start); }
    GuestRange range_of(Extent extent) const;
    GuestRange range_of(const Part& part) const;
    Extent extent_of(GuestRange part) const {
      return {offset + (part.start - range.start), offset + (part.end - range.start)};
    }
  };
  using Entry = guest::RangeMap<std::shared_ptr<View>>::Entry;

  Objects objects() const { return {run_, journal_.runner().key}; }
  Object* hold(Objects& table, FileId id);
  std::vector<guest::Areas::Entry> areas_within(GuestRange range) const;
  std::vector<GuestRange> readable(GuestRange range) const;
  void start_watching(View& view);
  void make_copy(View& view);
  void remember_watched();
  void record_watched();
  void record_afresh(View& view, bool is_logged);
  void refresh(const View& view, GuestRange range);
  void record_all_but_holes(const View& view, GuestRange range, int fd);
  void record_all(const View& view, GuestRange range);
  // Returns whether anything has changed.
  bool record_differences(const View& view, GuestRange range);
  bool is_compared(const View& view) const;

  // In logged_views.cpp.
  bool can_stamp(Object& object);
  void stamp(Object& object, Extent extent);
  void stamp_for_others(Object& object, Extent extent);
  void record_stamped(const Entry& entry);
  void start_logging();
  void finish_logging();
  std::span<const Entry> logged_from(GuestAddr address) const;

  RunState& run_;
  Journal& journal_;
  std::map<FileId, std::weak_ptr<Hold>> holds_;
  guest::RangeMap<std::shared_ptr<View>> views_;
  std::vector<Entry> watched_;
  uint64_t watched_size_ = 0;
  uint64_t last_number_ = 0;
  bool any_contended_ = false;
  bool needs_review_ = false;
  bool has_news_ = false;

  WriteStamps stamps_{run_};
  // The replay has all that was written until then.
  WriteStamps::Time seen_;
  KnownLines known_;
  bool knows_lines_ = false;
  // The shared views whose stores others must hear of during this turn, in order.
  std::vector<Entry> logged_;
  // Parts of views without a copy, where the replay's memory differs.
  std::vector<GuestRange> distrusted_;
  std::vector<Extent> changes_;
};

}  // namespace skidless::record
