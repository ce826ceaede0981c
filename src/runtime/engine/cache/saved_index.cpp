#include "runtime/engine/cache/saved_index.h"

#include <algorithm>

namespace skidless::engine {
namespace {

size_t bucket_count(uint64_t guest_size) { return guest_size >> SAVED_BUCKET_SHIFT; }

}  // namespace

SavedIndex::SavedIndex(std::span<const std::byte> bytes, uint64_t guest_size)
    : buckets_(reinterpret_cast<const uint32_t*>(bytes.data())),
      cells_(reinterpret_cast<const Cell*>(buckets_ + bucket_count(guest_size))),
      count_((bytes.size() - bucket_count(guest_size) * sizeof(uint32_t)) / sizeof(Cell) - 1) {}

std::vector<std::byte> SavedIndex::with(std::vector<Cell> more, uint64_t guest_size) const {
  std::ranges::reverse(more);
  std::ranges::stable_sort(more, {}, &Cell::key);
  std::vector<Cell> all;
  all.reserve(more.size() + count_ + 1);
  std::ranges::merge(more, cells(), std::back_inserter(all), {}, &Cell::key, &Cell::key);
  const auto same_key = [](const Cell& a, const Cell& b) { return a.key() == b.key(); };
  all.erase(std::unique(all.begin(), all.end(), same_key), all.end());
  return bytes_of(std::move(all), guest_size);
}

std::vector<std::byte> SavedIndex::bytes_of(std::vector<Cell> all, uint64_t guest_size) {
  all.emplace_back(guest_size, EntryKind::Direct);

  std::vector<uint32_t> buckets(bucket_count(guest_size));
  uint32_t first = 0;
  for (size_t bucket = 0; bucket < buckets.size(); bucket++) {
    while (all[first].guest_offset() >> SAVED_BUCKET_SHIFT < bucket) first++;
    buckets[bucket] = first;
  }
  const auto front = std::as_bytes(std::span(buckets));
  const auto back = std::as_bytes(std::span(all));
  std::vector<std::byte> bytes(front.size() + back.size());
  std::ranges::copy(back, std::ranges::copy(front, bytes.begin()).out);
  return bytes;
}

std::optional<SavedIndex::Cell> SavedIndex::find(uint64_t guest_offset, EntryKind kind) const {
  if (cells_ == nullptr) return std::nullopt;
  const uint32_t key = Cell(guest_offset, kind).key();
  const Cell* cell = cells_ + buckets_[guest_offset >> SAVED_BUCKET_SHIFT];
  while (cell->key() < key) cell++;
  return cell->key() == key ? std::optional(*cell) : std::nullopt;
}

}  // namespace skidless::engine
