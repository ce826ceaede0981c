#include "runtime/tools/inspect/races/detector.h"

#include <bit>

namespace skidless::inspect {
namespace {

constexpr uint64_t kInGranule = Granule::kSize - 1;

uint8_t bytes_of_int(GuestAddr word) { return static_cast<uint8_t>(0xf << (word.raw & kInGranule)); }

bool writes(Granule::Cell cell) { return (cell.flags & LoggedAccess::kWrites) != 0; }

// Whether a race with `old` would be one with `now` too, given that they are in order.
bool stands_for(Granule::Cell now, Granule::Cell old) {
  return (old.bytes & ~now.bytes) == 0 && (writes(now) || !writes(old));
}

RaceDetector::Side side_of(uint64_t granule, Granule::Cell cell, Stamp stamp) {
  return {stamp, cell.thread, cell.flags,
          GuestRange::sized({granule + std::countr_zero(cell.bytes)}, std::popcount(cell.bytes))};
}

}  // namespace

void RaceDetector::join(Clock& into, const Clock& other) {
  into.resize(std::max(into.size(), other.size()));
  for (size_t i = 0; i < other.size(); i++) into[i] = std::max(into[i], other[i]);
}

ThreadIndex RaceDetector::add_thread(ThreadIndex parent, Stamp now) {
  Clock clock = threads_[parent];
  clock[parent] = now;
  clock.resize(threads_.size() + 1);
  threads_.push_back(std::move(clock));
  return static_cast<ThreadIndex>(threads_.size() - 1);
}

void RaceDetector::synchronise(uint64_t address, Granule::Cell now, Stamp stamp) {
  Granule& granule = shadow_.at(address);
  granule.synchronising_bytes |= now.bytes;
  granule.only_user = 0;
  Clock& own = threads_[now.thread];
  Clock& released = released_[address];
  if ((now.flags & LoggedAccess::kReads) != 0) join(own, released);
  if (!writes(now)) return;
  own[now.thread] = stamp;
  join(released, own);
}

void RaceDetector::release(ThreadIndex thread, GuestAddr word, Stamp now) {
  synchronise(word.raw & ~kInGranule, {thread, bytes_of_int(word), LoggedAccess::kWrites}, now);
}

void RaceDetector::acquire(ThreadIndex thread, GuestAddr word) {
  synchronise(word.raw & ~kInGranule, {thread, bytes_of_int(word), LoggedAccess::kReads}, 0);
}

// Compares an access with another thread's. Returns whether it can take that one's place.
bool RaceDetector::is_covered_by(const Granule& granule, size_t index, uint64_t address, Granule::Cell now,
                                 Stamp stamp, uint32_t site) {
  const Granule::Cell old = granule.cells[index];
  Clock& own = threads_[now.thread];
  if (old.thread < own.size() && granule.stamps[index] <= own[old.thread]) return stands_for(now, old);
  if ((old.bytes & now.bytes) == 0 || (!writes(old) && !writes(now))) return false;
  if (blamed_sites_.insert(site).second)
    races.push_back({side_of(address, old, granule.stamps[index]), side_of(address, now, stamp)});
  // It may have been a flag. What that guards is then in order, and not worth more reports.
  if (writes(old) && (now.flags & LoggedAccess::kReads) != 0) {
    own.resize(std::max<size_t>(own.size(), old.thread + 1));
    own[old.thread] = granule.stamps[index];
  }
  return stands_for(now, old);
}

inline void RaceDetector::check_granule(uint64_t address, Granule::Cell now, Stamp stamp, uint32_t site) {
  Granule& granule = shadow_.at(address);
  if ((granule.synchronising_bytes & now.bytes) != 0 || (now.flags & LoggedAccess::kIsAtomic) != 0)
      [[unlikely]]
    return synchronise(address, now, stamp);
  if ((now.flags & LoggedAccess::kIsLibrarys) != 0) return;
  size_t place = Granule::kCells;
  for (size_t index = Granule::kCells; index-- > 0;) {
    Granule::Cell& old = granule.cells[index];
    const bool is_free = old.bytes == 0 || (old.thread == now.thread
                                                ? writes(old) == writes(now) && stands_for(now, old)
                                                : is_covered_by(granule, index, address, now, stamp, site));
    if (!is_free) continue;
    old.bytes = 0;
    place = index;
  }
  if (place == Granule::kCells) place = granule.next_victim++ % Granule::kCells;
  granule.cells[place] = now;
  granule.stamps[place] = stamp;
  const auto is_others = [&](Granule::Cell cell) { return cell.bytes != 0 && cell.thread != now.thread; };
  const bool is_shared = granule.synchronising_bytes != 0 || std::ranges::any_of(granule.cells, is_others);
  granule.only_user = is_shared ? 0 : now.thread + 1;
}

// Most accesses are to bytes that only this thread has used, and in this very way. That needs only a new
// stamp.
inline bool RaceDetector::repeats(ThreadIndex thread, const LoggedAccess& access, Stamp stamp) {
  const uint64_t offset = access.address & kInGranule;
  if (offset + access.size > Granule::kSize) return false;
  Granule& granule = shadow_.at(access.address);
  if (granule.only_user != thread + 1) return false;
  const Granule::Cell now{thread, static_cast<uint8_t>(((1U << access.size) - 1) << offset),
                          static_cast<uint8_t>(access.flags)};
  for (size_t index = 0; index < Granule::kCells; index++) {
    if (std::bit_cast<uint32_t>(granule.cells[index]) != std::bit_cast<uint32_t>(now)) continue;
    granule.stamps[index] = stamp;
    return true;
  }
  return false;
}

void RaceDetector::check(ThreadIndex thread, std::span<const LoggedAccess> accesses, Stamp first) {
  for (Stamp stamp = first; const LoggedAccess& access : accesses) {
    if (repeats(thread, access, stamp)) [[likely]] {
      stamp++;
      continue;
    }
    const uint64_t end = access.address + access.size;
    for (uint64_t at = access.address; at < end; at = (at | kInGranule) + 1) {
      const uint64_t size = std::min(end - at, Granule::kSize);
      const auto bytes = static_cast<uint8_t>(((1U << size) - 1) << (at & kInGranule));
      check_granule(at & ~kInGranule, {thread, bytes, static_cast<uint8_t>(access.flags)}, stamp,
                    access.site);
    }
    stamp++;
  }
}

}  // namespace skidless::inspect
