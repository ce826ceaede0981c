// The memory through which messages reach the front end. It is part of the run's shared memory, so it needs
// no descriptor or path of its own, and what has been sent outlasts SIGKILL.
//
// Each slot of the run's shared memory has a queue: a pipe of bytes with one writer, so that a thread that is
// killed in mid-message harms no other. Messages are numbered across all queues, which keeps cause before
// effect.
#pragma once

#include <atomic>

#include "base/units.h"
#include "common/samples/settings.h"

namespace skidless::samples {

struct SharedHeader {
  Settings settings;
  uint32_t ring_size;  // a power of two
  std::atomic<uint32_t> queues_in_use;
  std::atomic<uint32_t> images;
  std::atomic<bool> closed;     // nobody reads any more
  std::atomic<bool> is_paused;  // samples are dropped
  alignas(64) std::atomic<uint32_t> wake_futex;
  alignas(64) std::atomic<uint64_t> messages;
};

inline constexpr size_t kLongestAnswer = 480;

// The first page of a queue. Its ring follows.
struct QueueHead {
  alignas(64) std::atomic<uint32_t> written;
  alignas(64) std::atomic<uint32_t> read;
  std::atomic<bool> writer_waits;
  // The one way back. The reader raises `answers` once it has written the rest.
  std::atomic<uint32_t> answers;
  uint32_t answer_size;
  std::array<GuestAddr, kLongestAnswer> answer;
};
static_assert(sizeof(SharedHeader) <= kPageSize && sizeof(QueueHead) <= kPageSize);

struct MessageHead {
  uint64_t number;
  uint64_t size;  // with this head
};

inline constexpr uint32_t kMaxQueues = 1 << 20;

// From the start of the SharedHeader.
constexpr uint64_t queue_offset(uint32_t ring_size, uint64_t queue) {
  return kPageSize + queue * (kPageSize + ring_size);
}

constexpr uint32_t ring_size_for(const Settings& settings) {
  return settings.call_graph == CallGraph::Dwarf ? 2 * kMiB : 256 * kKiB;
}

// Behind the queues, the profiler keeps what a thread takes across an exec. There is a place for every pid.
inline constexpr uint64_t kExecStateSize = 2048;
inline constexpr uint64_t kExecStateCount = 1 << 22;

constexpr uint64_t exec_state_offset(uint32_t ring_size, uint64_t place) {
  return queue_offset(ring_size, kMaxQueues) + place * kExecStateSize;
}

// Only the pages that are used take up memory.
constexpr uint64_t memory_size_for(const Settings& settings) {
  return exec_state_offset(ring_size_for(settings), kExecStateCount);
}

}  // namespace skidless::samples
