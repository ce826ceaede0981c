#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace skidless::doctor {

// Always one of the values, of which there must be some.
inline uint64_t percentile(std::vector<uint64_t> values, size_t percent) {
  std::ranges::sort(values);
  return values[std::min(values.size() * percent / 100, values.size() - 1)];
}

inline uint64_t median(const std::vector<uint64_t>& values) { return percentile(values, 50); }

// How far `value` falls short of `expected`.
inline uint64_t shortfall(uint64_t value, uint64_t expected) { return expected - std::min(value, expected); }

}  // namespace skidless::doctor
