// The entries of a module's saved code, in the order of their addresses. It is made when the module is saved,
// and can only be replaced whole. The lookup routine of switch.S reads it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

class SavedIndex {
 public:
  static constexpr uint64_t kMaxGuestBytes = (uint64_t{1} << (32 - INDEX_KIND_BITS)) - kPageSize;
  static constexpr uint64_t kMaxHotBytes = uint64_t{1} << (32 - SAVED_PROLOGUE_BITS);

  // Offsets are from the starts of the module and of its hot code.
  class Cell {
   public:
    Cell(uint64_t guest_offset, EntryKind kind, uint32_t hot_offset = 0, uint8_t prologue_size = 0)
        : key_(static_cast<uint32_t>(guest_offset << INDEX_KIND_BITS) | static_cast<uint32_t>(kind)),
          value_(hot_offset << SAVED_PROLOGUE_BITS | prologue_size) {}

    uint32_t key() const { return key_; }
    uint32_t guest_offset() const { return key_ >> INDEX_KIND_BITS; }
    EntryKind kind() const { return static_cast<EntryKind>(key_ % (1 << INDEX_KIND_BITS)); }
    uint32_t hot_offset() const { return value_ >> SAVED_PROLOGUE_BITS; }
    uint8_t prologue_size() const { return value_ % (1 << SAVED_PROLOGUE_BITS); }

   private:
    uint32_t key_;
    uint32_t value_;
  };

  SavedIndex() = default;
  // `bytes` is what `with` gave for a module of this size.
  SavedIndex(std::span<const std::byte> bytes, uint64_t guest_size);

  // The stored form of cells that are in order.
  static std::vector<std::byte> bytes_of(std::vector<Cell> all, uint64_t guest_size);
  // The stored form of these cells and more. Of two with one key, the later one stays.
  std::vector<std::byte> with(std::vector<Cell> more, uint64_t guest_size) const;

  std::optional<Cell> find(uint64_t guest_offset, EntryKind kind) const;
  std::span<const Cell> cells() const { return {cells_, count_}; }
  // For each stretch of the module, the number of the first cell that is not before it.
  const uint32_t* buckets() const { return buckets_; }

 private:
  const uint32_t* buckets_ = nullptr;
  const Cell* cells_ = nullptr;  // and one more, whose key is above all
  size_t count_ = 0;
};

}  // namespace skidless::engine
