// What is known of each eight bytes of the program's memory.
#pragma once

#include <array>
#include <map>

#include "base/mapping.h"
#include "base/units.h"

namespace skidless::inspect {

// Threads take turns, so one number orders all accesses: the logical time of a move, and then a place in its
// log.
using Stamp = uint64_t;
using ThreadIndex = uint16_t;

// It remembers three accesses. A fourth pushes one out, which can hide a race but never invents one.
struct Granule {
  static constexpr size_t kSize = 8;
  static constexpr size_t kCells = 3;

  struct Cell {
    ThreadIndex thread;
    uint8_t bytes;  // a bit for each, or 0 if the cell is free
    uint8_t flags;
  };

  std::array<Stamp, kCells> stamps;
  std::array<Cell, kCells> cells;
  uint8_t synchronising_bytes;
  uint8_t next_victim;
  ThreadIndex only_user;  // plus 1, or 0 if it has none or several
};

class Shadow {
 public:
  Granule& at(uint64_t address) {
    const uint64_t number = address / kRegionSize;
    Recent& recent = recent_[(number ^ number >> 10 ^ number >> 20) % recent_.size()];
    if (recent.number != number) [[unlikely]]
      recent = {number, region(number)};
    return recent.granules[address % kRegionSize / Granule::kSize];
  }
  // Of whole pages.
  void clear(GuestRange range);

 private:
  static constexpr uint64_t kRegionSize = 4 * kMiB;

  struct Recent {
    uint64_t number = UINT64_MAX;
    Granule* granules = nullptr;
  };

  Granule* region(uint64_t number);

  std::map<uint64_t, Mapping> regions_;
  std::array<Recent, 1024> recent_;
};

}  // namespace skidless::inspect
