#include "runtime/engine/cache/jump_tables.h"

#include <algorithm>
#include <atomic>

#include "runtime/engine/cache/layout.h"
#include "runtime/engine/translator/emitter.h"

namespace skidless::engine::jump_tables {
namespace {

static_assert(layout::kJumpTableSize == JUMP_TABLE_SIZE && layout::kIndirectTable.raw == INDIRECT_TABLE);
static_assert(layout::kHotCode - layout::kIndirectTable == TABLES_BEFORE_CODE);

std::span<HostAddr> table_for(EntryKind kind) {
  const HostAddr table = kind == EntryKind::Return ? layout::kReturnTable : layout::kIndirectTable;
  return {reinterpret_cast<HostAddr*>(table.raw), layout::kJumpTableEntries};
}

HostAddr empty_cell(EntryKind kind) {
  return routine_address(kind == EntryKind::Return ? skidless_routine_empty_return
                                                   : skidless_routine_find_indirect);
}

}  // namespace

void reset() {
  for (const EntryKind kind : {EntryKind::Indirect, EntryKind::Return})
    std::ranges::fill(table_for(kind), empty_cell(kind));
}

void set(EntryKind kind, GuestAddr pc, HostAddr entry) {
  std::atomic_ref(table_for(kind)[pc.raw % layout::kJumpTableEntries])
      .store(entry, std::memory_order_release);
}

void forget(HostAddr code, uint64_t size) {
  for (const EntryKind kind : {EntryKind::Indirect, EntryKind::Return})
    std::ranges::replace_if(
        table_for(kind), [&](HostAddr cell) { return cell - code < size; }, empty_cell(kind));
}

}  // namespace skidless::engine::jump_tables
