// A stretch of the code cache, and the fragments that have been put there.
//
// Nothing in it points to the heap, so it can be saved as it stands, and mapped again at the same address.
// One thread at a time appends to it, while any number read it without a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/mapping.h"
#include "runtime/engine/cache/side_table.h"
#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

inline constexpr uint32_t kEndOfList = UINT32_MAX;

// In the cold code, a fragment has its stubs, then its exits, its rows, its entries and its notes.
struct CachedFragment {
  GuestAddr start;
  uint32_t hot_offset;  // from layout::kHotCode
  ExitId first_exit;
  uint16_t exit_count;
  uint16_t row_count;
  uint16_t guest_size;  // zero for a hot trace
  uint8_t entry_count;
  bool stale = false;
  uint32_t end_counter;
  uint16_t notes_size;
  // Only the general segment keeps these lists.
  uint32_t first_link = kEndOfList;
  uint32_t next_in_page = kEndOfList;

  HostAddr hot() const;
};

class Segment {
 public:
  // The hot code, the cold code and the fragments.
  static constexpr size_t kArenas = 3;

  // Both are in terms of hot code.
  Segment(uint32_t offset, uint32_t capacity, counts::TallySet tallies = {});

  uint32_t offset() const { return offset_; }
  uint32_t capacity() const { return capacity_; }
  // Without the side table.
  uint64_t code_size() const { return code_size_; }
  bool holds(HostAddr code) const;

  bool make_room(const Translation& translation);
  // Its exits lead to their stubs, but for its own loops.
  CachedFragment& install(const Translation& translation);
  // Leaves the first bytes of the hot code.
  void clear(size_t kept, counts::TallySet tallies);

  std::span<CachedFragment> fragments() const;
  CachedFragment* fragment_at(HostAddr code) const;
  CachedFragment& fragment_of(ExitId exit) const;
  ExitId exit_id(const CachedFragment& fragment, size_t index) const;
  // Of any segment in the cache.
  PlacedExit exit(ExitId id) const;
  // The last one that starts at or before `code`.
  std::optional<Row> row_at(const CachedFragment& fragment, HostAddr code) const;
  std::span<const Entry> entries_of(const CachedFragment& fragment) const;
  CountedCode counted_code_of(const CachedFragment& fragment) const;
  uint32_t next_counter() const;

  std::array<Arena*, kArenas> arenas() { return {&hot_, &cold_, &fragments_}; }
  // Call it once the arenas have been given a saved segment.
  void adopt(uint64_t seal);

  // The guest can write to a segment too. The seal is a sum of only what the runtime has put there.
  uint64_t seal() const { return seal_; }
  bool is_intact();
  // Has `write` change some bytes for good.
  template <typename Write>
  void amend(HostAddr start, size_t size, Write write) {
    seal_ -= sum_of(start, size);
    write();
    seal_ += sum_of(start, size);
  }

 private:
  static uint64_t sum_of(HostAddr start, size_t size);
  void publish_fragments();
  size_t cold_size(const Translation& translation) const;
  const std::byte* rows_of(const CachedFragment& fragment) const;

  uint32_t offset_;
  uint32_t capacity_;
  SideTable side_table_;
  Arena hot_;
  Arena cold_;
  Arena fragments_;
  std::atomic<size_t> fragment_count_ = 0;
  uint64_t code_size_ = 0;
  uint64_t seal_ = 0;
};

// Other threads may be running the code. They fetch either the old value or the new.
void store_displacement(HostAddr field, HostAddr target);
HostAddr target_of_displacement(HostAddr field);

}  // namespace skidless::engine
