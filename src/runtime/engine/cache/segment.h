// A stretch of the code cache, and the regions that have been put there.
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

namespace skidless::x86 {

inline constexpr uint32_t kEndOfList = UINT32_MAX;

// In the cold code, a region has its stubs, then its exits, its rows and its entries.
struct CachedRegion {
  GuestAddr start;
  uint32_t hot_offset;  // from layout::kHotCode
  ExitId first_exit;
  uint16_t exit_count;
  uint16_t row_count;
  uint16_t guest_size;
  uint8_t entry_count;
  // For the cache, which can discard a single region if it is not a module's.
  bool stale = false;
  uint32_t first_link = kEndOfList;
  uint32_t next_in_page = kEndOfList;

  HostAddr hot() const;
};

class Segment {
 public:
  // The hot code, the cold code and the regions.
  static constexpr size_t kArenas = 3;

  // Both are in terms of hot code.
  Segment(uint32_t offset, uint32_t capacity, bool has_tallies = false);

  uint32_t offset() const { return offset_; }
  uint32_t capacity() const { return capacity_; }
  // Without the side table.
  uint64_t code_size() const { return code_size_; }
  bool holds(HostAddr code) const;

  bool make_room(const Translation& translation);
  // Its exits lead to their stubs, but for its own loops.
  CachedRegion& install(const Translation& translation, size_t first_block_counter);
  // Leaves the first bytes of the hot code.
  void clear(size_t kept, bool has_tallies);

  std::span<CachedRegion> regions() const;
  CachedRegion* region_at(HostAddr code) const;
  CachedRegion& region_of(ExitId exit) const;
  ExitId exit_id(const CachedRegion& region, size_t index) const;
  // Of any segment in the cache.
  PlacedExit exit(ExitId id) const;
  // The last one that starts at or before `code`.
  std::optional<Row> row_at(const CachedRegion& region, HostAddr code) const;
  std::span<const Entry> entries_of(const CachedRegion& region) const;

  std::array<Arena*, kArenas> arenas() { return {&hot_, &cold_, &regions_}; }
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
  void publish_regions();
  size_t cold_size(const Translation& translation) const;
  const std::byte* rows_of(const CachedRegion& region) const;

  uint32_t offset_;
  uint32_t capacity_;
  SideTable side_table_;
  Arena hot_;
  Arena cold_;
  Arena regions_;
  std::atomic<size_t> region_count_ = 0;
  uint64_t code_size_ = 0;
  uint64_t seal_ = 0;
};

// Other threads may be running the code. They fetch either the old value or the new.
void store_displacement(HostAddr field, HostAddr target);
HostAddr target_of_displacement(HostAddr field);

}  // namespace skidless::x86
