// A process's mappings of files and of shared memory.
//
// Whatever someone else writes there is found by comparing with a private copy, and recorded as this
// stream's own input. So each process replays alone, whoever shared its memory.
#pragma once

#include <map>

#include "base/mapping.h"
#include "runtime/guest/memory/range_map.h"
#include "runtime/tools/record/journal.h"
#include "runtime/tools/record/objects.h"

namespace skidless::record {

class Views {
 public:
  struct Addition {
    GuestRange range;
    FileId id;
    uint64_t offset = 0;
    bool is_shared = false;
    bool makes_live = false;
    bool is_zero = false;
    std::vector<GuestRange> holes;
  };
  // Part of an object, by offset.
  struct Part {
    const Object* object;
    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
  };

  Views(RunState& run, Journal& journal) : run_(run), journal_(journal) {}

  // If the object is live, `review` and `record_changes` record the mapping and its contents.
  Object& add(const Addition& addition);
  void forget(GuestRange range);
  // In order, and clipped to `range`.
  std::vector<Addition> within(GuestRange range) const;
  bool maps(FileId id) const { return holds_.contains(id); }
  // The guest can now see these pages, or the kernel has replaced them.
  void distrust(GuestRange range);
  void distrust(const Object& object);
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
  // Around a call of our own that writes to a mapped file.
  void remember(const Part& part);
  void record_changes(const Part& part);
  // The runtime writes to these between any two instructions.
  void record_rings();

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
    };

    std::shared_ptr<Hold> hold;
    GuestRange range;  // as it was mapped; parts may be gone
    uint64_t offset;
    bool is_shared;
    bool is_zero;
    Copy state = Copy::Unwatched;
    Mapping copy;
    // Those of a sparse file that was live when it was mapped, until the view is first recorded.
    std::vector<GuestRange> holes;

    bool is_ring() const { return hold->id.device == kRingDevice; }
    std::byte* copy_of(GuestAddr address) const { return copy.data() + (address - range.start); }
    GuestRange range_of(const Part& part) const;
  };
  using Entry = guest::RangeMap<std::shared_ptr<View>>::Entry;

  Objects objects() const { return {run_, journal_.runner().key}; }
  Object* hold(Objects& table, FileId id);
  std::vector<guest::Areas::Entry> areas_within(GuestRange range) const;
  std::vector<GuestRange> readable(GuestRange range) const;
  void start_watching(View& view);
  void remember_watched();
  void record_watched();
  void refresh(const View& view, GuestRange range);
  void record_all_but_holes(const View& view, GuestRange range);
  void record_all(const View& view, GuestRange range);
  // Returns whether anything has changed.
  bool record_differences(const View& view, GuestRange range);
  bool is_compared(const View& view) const;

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
};

}  // namespace skidless::record
