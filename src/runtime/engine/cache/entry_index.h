#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/mapping.h"
#include "base/units.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

// For a module's fragments.
inline constexpr FragmentId kNoFragment = (1 << 24) - 1;

// Maps a guest address and a kind of entry to translated code. One thread at a time changes it, while
// any number read it without a lock, among them the lookup routine of switch.S.
class EntryIndex {
 public:
  struct Found {
    uint32_t host_offset;  // from the start of the hot code; never 0
    FragmentId fragment : 24;
    uint32_t prologue_size : 8;
  };

  EntryIndex() { clear(); }

  std::optional<Found> find(GuestAddr pc, EntryKind kind) const;
  // Returns whether it replaced another.
  bool insert(GuestAddr pc, EntryKind kind, Found entry);
  // Unless another has replaced it.
  void erase(GuestAddr pc, EntryKind kind, uint32_t host_offset);
  // No other thread may be reading.
  void clear();

  const void* for_lookup_routine() const { return &table_; }

 private:
  struct Cell {
    std::atomic<uint64_t> key;
    std::atomic<Found> value;
  };
  struct Table {
    uint64_t offset_mask;  // of a cell's offset in bytes
    uint64_t used;

    std::span<Cell> cells() { return {reinterpret_cast<Cell*>(this + 1), offset_mask / sizeof(Cell) + 1}; }
    Cell& cell_for(uint64_t key);
  };
  static_assert(sizeof(Cell) == 16 && sizeof(Table) == INDEX_CELLS);

  Table* add_table(size_t cells);
  void grow();

  std::atomic<Table*> table_ = nullptr;
  // Outgrown tables stay mapped, as zeros, for readers that are still in them.
  std::vector<Mapping> mappings_;
};

}  // namespace skidless::engine
