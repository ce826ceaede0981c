// What estimated-cycles adds to the instructions' own costs, in cycles.
#pragma once

#include <array>
#include <cstdint>

namespace skidless::models::penalty {

// For an access that finds its line in L2, in the last-level cache, or in memory. A core overlaps misses with
// each other and with its work, so each is about a third of the latency.
inline constexpr std::array<uint32_t, 3> kMiss{4, 16, 80};
// The same for a miss that goes on from the one before in its page. A prefetcher would have been ahead of it,
// so only the bandwidth counts.
inline constexpr std::array<uint32_t, 3> kStreamedMiss{1, 2, 6};
inline constexpr uint32_t kTlbMiss = 20;
inline constexpr uint32_t kMisprediction = 16;
// Into the kernel and back, with none of its work.
inline constexpr uint32_t kSystemCall = 150;
// Of a rep that moves or stores. One that loads or compares takes a cycle for each element.
inline constexpr uint32_t kStringBytesPerCycle = 32;

}  // namespace skidless::models::penalty
