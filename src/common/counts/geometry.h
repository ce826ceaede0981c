// The sizes of the modelled caches, TLBs and branch predictor. Nothing here depends on the host.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace skidless::counts {

inline constexpr int kLineShift = 6;
inline constexpr uint64_t kLineSize = 1 << kLineShift;

// Of a cache or a TLB.
struct Shape {
  uint32_t sets;  // a power of two
  uint32_t ways;

  static constexpr Shape of_cache(uint64_t bytes, uint32_t ways) {
    return {static_cast<uint32_t>(bytes / kLineSize / ways), ways};
  }
  constexpr uint64_t entries() const { return uint64_t{sets} * ways; }
};

struct Geometry {
  Shape l1i = Shape::of_cache(32 * kKiB, 8);
  Shape l1d = Shape::of_cache(32 * kKiB, 8);
  Shape l2 = Shape::of_cache(kMiB, 8);
  Shape llc = Shape::of_cache(32 * kMiB, 16);
  Shape itlb{64, 8};
  Shape dtlb{256, 8};
  // The entries of each table for conditional branches, and for indirect ones. Both are powers of two.
  uint32_t branches = 16384;
  uint32_t targets = 4096;
  uint32_t history = 48;  // outcomes of conditional branches
  uint32_t returns = 32;  // the depth of the return stack
};

// Each list is like "l1d=48K:12,dtlb=64:4". What none of them names keeps its default.
Result<Geometry> parse_geometry(std::span<const std::string> lists);

struct GeometrySetting {
  std::string_view name;
  std::string value;
};
// All of it, as parse_geometry reads it.
std::vector<GeometrySetting> settings_of(const Geometry& geometry);

}  // namespace skidless::counts
