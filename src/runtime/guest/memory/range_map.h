#pragma once

#include <map>
#include <vector>

#include "base/units.h"

namespace skidless::guest {

// Maps disjoint ranges to values. Neighbours with equal values are one entry.
template <typename Value>
class RangeMap {
 public:
  struct Entry {
    GuestRange range;
    Value value;
  };

  const Entry* find(GuestAddr address) const {
    const auto entry = by_end_.upper_bound(address);
    return entry != by_end_.end() && entry->second.range.contains(address) ? &entry->second : nullptr;
  }

  // In order, and clipped to `range`.
  std::vector<Entry> within(GuestRange range) const {
    std::vector<Entry> found;
    for (auto entry = by_end_.upper_bound(range.start); overlaps(entry, range); ++entry) {
      found.push_back({entry->second.range.clipped_to(range), entry->second.value});
    }
    return found;
  }

  void erase(GuestRange range) {
    for (auto next = by_end_.upper_bound(range.start); overlaps(next, range);) {
      const Entry old = next->second;
      next = by_end_.erase(next);
      if (old.range.start < range.start) insert({{old.range.start, range.start}, old.value});
      if (range.end < old.range.end) insert({{range.end, old.range.end}, old.value});
    }
  }

  void set(GuestRange range, const Value& value) {
    if (range.empty()) return;
    if (const Entry* below = find(range.start - 1); below && below->value == value)
      range.start = below->range.start;
    if (const Entry* above = find(range.end); above && above->value == value) range.end = above->range.end;
    erase(range);
    insert({range, value});
  }

  // The highest multiple of `alignment` in `window` with `size` free bytes, or 0.
  GuestAddr highest_gap(GuestRange window, uint64_t size, uint64_t alignment) const {
    GuestAddr top = window.end;
    auto above = by_end_.upper_bound(top);
    if (above != by_end_.end()) top = std::min(top, above->second.range.start);
    while (top > window.start) {
      const bool lowest = above == by_end_.begin();
      const GuestAddr bottom = lowest ? window.start : std::max(window.start, (--above)->second.range.end);
      if (top - bottom >= size && align_down(top.raw - size, alignment) >= bottom.raw) {
        return {align_down(top.raw - size, alignment)};
      }
      if (lowest) break;
      top = above->second.range.start;
    }
    return {};
  }

 private:
  using Map = std::map<GuestAddr, Entry>;

  bool overlaps(typename Map::const_iterator entry, GuestRange range) const {
    return entry != by_end_.end() && entry->second.range.overlaps(range);
  }
  void insert(const Entry& entry) { by_end_.emplace(entry.range.end, entry); }

  Map by_end_;
};

}  // namespace skidless::guest
