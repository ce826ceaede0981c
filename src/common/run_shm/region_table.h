// The counts of the regions that a run's threads have marked. It lies in the run's shared memory, and takes
// no lock.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "common/counts/event.h"

namespace skidless::run_shm {

struct RegionCounts {
  std::string name;
  uint64_t entries = 0;
  uint64_t unfinished = 0;  // entries that never reached their end, and are not in the counts
  counts::Counts counts;
};

class RegionTable {
 public:
  using Index = uint32_t;

  static constexpr size_t kLongestName = 127;
  static constexpr Index kMaxRegions = 1024;

  std::optional<Index> find_or_add(std::string_view name);
  void enter(Index region) { cells_[region].entered++; }
  // With the thread's counts at the start and now.
  void leave(Index region, const counts::Counts& before, const counts::Counts& after);
  std::string name_of(Index region) const;
  // By name.
  std::vector<RegionCounts> read() const;

 private:
  struct Cell {
    std::atomic<bool> has_name;
    std::array<char, kLongestName + 1> name;
    std::atomic<uint64_t> entered;
    std::atomic<uint64_t> left;
    std::array<std::atomic<uint64_t>, counts::kEventCount> counts;
  };

  std::atomic<Index> cells_taken_;
  // Threads that add one name at once get a cell each.
  std::array<Cell, kMaxRegions> cells_;
};

}  // namespace skidless::run_shm
