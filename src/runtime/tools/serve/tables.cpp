#include "runtime/tools/serve/tables.h"

#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/output.h"

namespace skidless::serve {
namespace {

uint64_t filter_bit(int fd) { return uint64_t{1} << (fd & 63); }

void drop(LockedCaller& locked, const MappingTable::Entry& entry) {
  entry.ring->mappings.edit()--;
  drop_if_unmapped(*entry.ring);
  release(locked, *entry.event);
}

}  // namespace

void hold_descriptor(LockedCaller& locked, int fd, Event& event) {
  FdTable& table = *locked.own.fds;
  event.references.edit()++;
  drop_descriptors(locked, fd, fd);
  undo_log::edit(table.filter) |= filter_bit(fd);
  table.events.insert(fd, &event);
}

void drop_descriptors(LockedCaller& locked, uint32_t first, uint32_t last) {
  FdTable& table = *locked.own.fds;
  const auto closes = [&](int fd) {
    return static_cast<uint32_t>(fd) >= first && static_cast<uint32_t>(fd) <= last;
  };
  table.watches.erase_if(
      [&](const FdTable::EpollWatch& watch) { return closes(watch.fd) || closes(watch.epoll_fd); });
  const auto next = [&] {
    return table.events.lower_bound(static_cast<int>(std::min<uint32_t>(first, INT32_MAX)));
  };
  for (const auto* entry = next(); entry != table.events.end() && closes(entry->key); entry = next()) {
    Event& event = *entry->value;
    table.events.erase(entry->key);
    release(locked, event);
  }
  // A stale bit only costs a lookup.
  if (table.events.empty()) undo_log::edit(table.filter) = 0;
}

FdTable* copy_of(const FdTable& table) {
  for (const auto& [fd, event] : table.events) event->references.edit()++;
  return new FdTable{.events = table.events, .watches = table.watches, .filter = table.filter.load()};
}

void leave(LockedCaller& locked, FdTable* table) {
  if (--table->users.edit() != 0) return;
  for (const auto& [fd, event] : table->events) release(locked, *event);
  delete table;
}

void unshare_descriptors(LockedCaller& locked) {
  leave(locked, undo_log::edit(locked.own.fds).exchange(copy_of(*locked.own.fds)));
}

void hold_mapping(LockedCaller& locked, GuestRange range, Event& event) {
  MappingTable& table = *locked.own.mappings;
  event.references.edit()++;
  event.ring->mappings.edit()++;
  table.entries.push_back({range, &event, event.ring});
  undo_log::edit(table.in_use) = true;
}

void drop_mappings(LockedCaller& locked, GuestRange unmapped) {
  MappingTable& table = *locked.own.mappings;
  for (MappingTable::Entry& entry : table.entries.edit()) {
    GuestRange& range = entry.range;
    if (unmapped.contains(range.start)) range.start = unmapped.end;
    if (unmapped.contains(range.end - 1)) range.end = unmapped.start;
    if (range.empty()) drop(locked, entry);
  }
  table.entries.erase_if([](const MappingTable::Entry& entry) { return entry.range.empty(); });
  undo_log::edit(table.in_use) = !table.entries.empty();
}

void leave(LockedCaller& locked, MappingTable* table) {
  if (--table->users.edit() != 0) return;
  for (const MappingTable::Entry& entry : table->entries) drop(locked, entry);
  delete table;
}

void drop_if_unmapped(Ring& ring) {
  if (ring.mappings != 0) return;
  while (!ring.writers.empty()) send_output_to(*ring.writers.back(), nullptr);
  release_ring(ring.buffer.mapping());
  delete &ring;
}

}  // namespace skidless::serve
