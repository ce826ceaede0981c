#include "common/run_shm/region_table.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/text.h"

namespace skidless::run_shm {

std::optional<RegionTable::Index> RegionTable::find_or_add(std::string_view name) {
  for (Index index = 0; index < kMaxRegions; index++) {
    Cell& cell = cells_[index];
    if (Index taken = index;
        cells_taken_ == index && cells_taken_.compare_exchange_strong(taken, index + 1)) {
      name.copy(cell.name.data(), kLongestName);
      cell.has_name = true;
    }
    if (cell.has_name && text_of(cell.name) == name) return index;
  }
  return std::nullopt;
}

void RegionTable::leave(Index region, const counts::Counts& before, const counts::Counts& after) {
  Cell& cell = cells_[region];
  for (uint8_t index = 0; index < counts::kEventCount; index++) {
    if (const uint64_t more = after[counts::Event{index}] - before[counts::Event{index}]; more != 0)
      cell.counts[index] += more;
  }
  cell.left++;
}

std::string RegionTable::name_of(Index region) const {
  return region < kMaxRegions ? std::string(text_of(cells_[region].name)) : "";
}

std::vector<RegionCounts> RegionTable::read() const {
  std::map<std::string_view, RegionCounts> by_name;
  for (const Cell& cell : std::span(cells_).first(std::min(cells_taken_.load(), kMaxRegions))) {
    if (!cell.has_name) continue;
    RegionCounts& region = by_name[text_of(cell.name)];
    region.name = text_of(cell.name);
    const uint64_t left = cell.left;
    region.entries += left;
    region.unfinished += cell.entered - left;
    for (uint8_t index = 0; index < counts::kEventCount; index++)
      region.counts[counts::Event{index}] += cell.counts[index];
  }
  std::vector<RegionCounts> regions;
  regions.reserve(by_name.size());
  for (auto& [name, region] : by_name) regions.push_back(std::move(region));
  return regions;
}

}  // namespace skidless::run_shm
