// What the replay has in some lines of shared memory. Most writes there are to locks and counts that soon
// have their old values again, so a line that is known here mostly needs no record, or a short one.
#pragma once

#include <vector>

#include "runtime/tools/record/journal.h"
#include "runtime/tools/record/write_stamps.h"

namespace skidless::record {

// Direct-mapped, by address.
class KnownLines {
 public:
  // Returns false if the process has already written the line during this turn.
  bool note_own_write(GuestAddr line) {
    const size_t slot = slot_of(line);
    const uint64_t before = std::exchange(tags_[slot], line.raw | kIsOwn);
    if ((before & kIsOwn) == 0) own_slots_.push_back(static_cast<uint32_t>(slot));
    return before != (line.raw | kIsOwn);
  }
  // At the end of the turn.
  void read_own_writes();
  // Another process has just had the line, and most that are known have left the CPU's caches.
  void prefetch(GuestAddr line) const {
    __builtin_prefetch(reinterpret_cast<const void*>(line.raw));
    __builtin_prefetch(&tags_[slot_of(line)]);
    __builtin_prefetch(&lines_[slot_of(line)]);
  }
  // Records how whole lines differ from what is known. Returns false if they cannot be read.
  bool record(GuestRange lines, Journal& journal);

  // Comes first.
  void clear();
  void forget(GuestRange range);

 private:
  static constexpr size_t kSlots = 8192;
  static constexpr uint64_t kIsOwn = 1;
  static constexpr uint64_t kNone = 2;
  using Line = std::array<uint64_t, kLineSize / sizeof(uint64_t)>;

  // Arrays of pages have their headers a power of two apart.
  static size_t slot_of(GuestAddr line) {
    return (line.raw / kLineSize + line.raw / kPageSize * 37) % kSlots;
  }

  std::vector<uint64_t> tags_;
  std::vector<Line> lines_;
  std::vector<uint32_t> own_slots_;
};

}  // namespace skidless::record
