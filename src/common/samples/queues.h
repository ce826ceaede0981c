// The memory through which messages reach the front end. It is part of the run's ledger, so it needs no
// descriptor or path of its own, and what has been sent outlasts SIGKILL.
//
// Each slot of the ledger has a lane: a pipe of bytes with one writer, so that a thread that is killed in
// mid-message harms no other. Messages are numbered across all lanes, which keeps cause before effect.
#pragma once

#include <atomic>

#include "base/units.h"
#include "common/samples/settings.h"

namespace skidless::samples {

struct Exchange {
  Settings settings;
  uint32_t ring_size;  // a power of two
  std::atomic<uint32_t> lanes_in_use;
  std::atomic<uint32_t> images;
  std::atomic<bool> closed;  // nobody reads any more
  alignas(64) std::atomic<uint32_t> doorbell;
  alignas(64) std::atomic<uint64_t> messages;
};

// The first page of a lane. Its ring follows.
struct LaneHead {
  alignas(64) std::atomic<uint32_t> written;
  alignas(64) std::atomic<uint32_t> read;
  std::atomic<bool> writer_waits;
};

struct MessageHead {
  uint64_t number;
  uint64_t size;  // with this head
};

inline constexpr uint32_t kMostLanes = 1 << 20;

// From the start of the Exchange.
constexpr uint64_t lane_offset(uint32_t ring_size, uint64_t lane) {
  return kPageSize + lane * (kPageSize + ring_size);
}

constexpr uint32_t ring_size_for(const Settings& settings) {
  return settings.call_graph == CallGraph::Dwarf ? 2 * kMiB : 256 * kKiB;
}

// Behind the lanes, the profiler keeps what a thread takes across an exec. There is a place for every pid.
inline constexpr uint64_t kLuggageSize = 512;
inline constexpr uint64_t kLuggagePlaces = 1 << 22;

constexpr uint64_t luggage_offset(uint32_t ring_size, uint64_t place) {
  return lane_offset(ring_size, kMostLanes) + place * kLuggageSize;
}

// Only the pages that are used take up memory.
constexpr uint64_t memory_size_for(const Settings& settings) {
  return luggage_offset(ring_size_for(settings), kLuggagePlaces);
}

}  // namespace skidless::samples
