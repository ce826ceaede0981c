// Caches and TLBs hold keys: the numbers of lines, or of pages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/fatal.h"
#include "base/mapping.h"
#include "common/counts/geometry.h"

namespace skidless::models {

// Set-associative, with true LRU. It takes memory only for the sets that are used.
class LruCache {
 public:
  explicit LruCache(counts::Shape shape) : mask_(shape.sets - 1), ways_(shape.ways) {
    auto mapping = Mapping::anonymous(align_up(shape.entries() * sizeof(uint64_t), kPageSize));
    if (!mapping) exit_with(mapping.error());
    cells_ = std::move(*mapping);
  }

  // Makes it the newest of its set. Returns whether it was there.
  bool touch(uint64_t key) {
    uint64_t* const set = reinterpret_cast<uint64_t*>(cells_.data()) + (key & mask_) * ways_;
    const uint64_t wanted = key + 1;  // an empty cell is zero
    uint64_t carried = wanted;
    for (uint64_t *cell = set, *end = set + ways_; cell != end; cell++) {
      std::swap(*cell, carried);
      if (carried == wanted) return true;
    }
    return false;
  }

  void prefetch(uint64_t key) const {
    const uint64_t* const set = reinterpret_cast<const uint64_t*>(cells_.data()) + (key & mask_) * ways_;
    __builtin_prefetch(set, 1);
    __builtin_prefetch(set + ways_ - 1, 1);
  }

  bool holds(uint64_t key) const {
    const uint64_t* const set = reinterpret_cast<const uint64_t*>(cells_.data()) + (key & mask_) * ways_;
    return std::find(set, set + ways_, key + 1) != set + ways_;
  }

 private:
  Mapping cells_;  // each set's, the newest first
  uint64_t mask_;
  uint64_t ways_;
};

// The newest key of each set of a cache. Most accesses are to that, and change nothing. Since it does not
// depend on what hits, a whole log can go through it first, without a branch.
class NewestKeys {
 public:
  // A copy that a loop can keep in registers.
  struct View {
    uint64_t* keys;
    uint64_t mask;

    uint64_t& operator[](uint64_t key) const { return keys[key & mask]; }
    // For an access of one key, or of two in a row.
    void note(uint64_t first, uint64_t last) const {
      (*this)[first] = first;
      (*this)[last] = last;
    }
  };

  explicit NewestKeys(counts::Shape shape) : keys_(shape.sets, UINT64_MAX) {}
  View view() { return {keys_.data(), keys_.size() - 1}; }

 private:
  std::vector<uint64_t> keys_;
};

}  // namespace skidless::models
