#include "runtime/engine/cache/entry_index.h"

#include <sys/mman.h>

#include "base/fatal.h"
#include "base/sys.h"

namespace skidless::engine {
namespace {

constexpr size_t kFirstCells = 512;
constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr auto kAcquire = std::memory_order_acquire;
constexpr auto kRelease = std::memory_order_release;

uint64_t key_of(GuestAddr pc, EntryKind kind) {
  return pc.raw << INDEX_KIND_BITS | static_cast<uint64_t>(kind);
}

}  // namespace

// The cell that holds the key, or else the empty one where it belongs.
EntryIndex::Cell& EntryIndex::Table::cell_for(uint64_t key) {
  const std::span<Cell> all = cells();
  for (uint64_t at = key * INDEX_MULTIPLIER >> INDEX_HASH_SHIFT;; at++) {
    Cell& cell = all[at & (all.size() - 1)];
    const uint64_t there = cell.key.load(kAcquire);
    if (there == key || there == 0) return cell;
  }
}

std::optional<EntryIndex::Found> EntryIndex::find(GuestAddr pc, EntryKind kind) const {
  if (pc.raw >> (64 - INDEX_KIND_BITS) != 0) return std::nullopt;
  const uint64_t key = key_of(pc, kind);
  const Cell& cell = table_.load(kAcquire)->cell_for(key);
  if (cell.key.load(kAcquire) != key) return std::nullopt;
  const Found found = cell.value.load(kAcquire);
  return found.host_offset != 0 ? std::optional(found) : std::nullopt;
}

bool EntryIndex::insert(GuestAddr pc, EntryKind kind, Found entry) {
  const uint64_t key = key_of(pc, kind);
  if (Table* table = table_.load(kRelaxed); 2 * table->used > table->cells().size()) grow();
  Table& table = *table_.load(kRelaxed);
  Cell& cell = table.cell_for(key);
  const bool replaces = cell.value.load(kRelaxed).host_offset != 0;
  if (cell.key.load(kRelaxed) == 0) table.used++;
  cell.value.store(entry, kRelease);
  cell.key.store(key, kRelease);
  return replaces;
}

void EntryIndex::erase(GuestAddr pc, EntryKind kind, uint32_t host_offset) {
  Cell& cell = table_.load(kRelaxed)->cell_for(key_of(pc, kind));
  if (cell.value.load(kRelaxed).host_offset == host_offset) cell.value.store({}, kRelease);
}

void EntryIndex::clear() {
  mappings_.clear();
  table_ = add_table(kFirstCells);
}

EntryIndex::Table* EntryIndex::add_table(size_t cells) {
  auto mapping = Mapping::anonymous(sizeof(Table) + cells * sizeof(Cell));
  if (!mapping) exit_with(mapping.error());
  // Every page will be touched, and one fault for each costs more than this.
  if (mapping->size() > kHugePageSize)
    sys::call(SYS_madvise, mapping->data(), mapping->size(), MADV_HUGEPAGE);
  sys::call(SYS_madvise, mapping->data(), mapping->size(), MADV_POPULATE_WRITE);
  auto* table = reinterpret_cast<Table*>(mapping->data());
  table->offset_mask = (cells - 1) * sizeof(Cell);
  mappings_.push_back(std::move(*mapping));
  return table;
}

void EntryIndex::grow() {
  Table& old = *table_.load(kRelaxed);
  Table* table = add_table(2 * old.cells().size());
  for (const Cell& from : old.cells()) {
    const Found value = from.value.load(kRelaxed);
    if (value.host_offset == 0) continue;
    Cell& to = table->cell_for(from.key.load(kRelaxed));
    to.key.store(from.key.load(kRelaxed), kRelaxed);
    to.value.store(value, kRelaxed);
    table->used++;
  }
  table_.store(table, kRelease);
  // The first page keeps the mask, so a reader that is still probing reaches an empty cell.
  const Mapping& outgrown = mappings_[mappings_.size() - 2];
  sys::call(SYS_madvise, outgrown.data() + kPageSize, outgrown.size() - kPageSize, MADV_DONTNEED);
}

}  // namespace skidless::engine
