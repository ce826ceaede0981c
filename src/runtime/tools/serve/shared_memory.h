// The memory that holds a run's events. It is at the same address in every process, so ordinary
// pointers work in it. Whoever allocates holds the shared lock, and the undo log covers it.
#pragma once

#include <span>

#include "base/result.h"
#include "common/perf/service_settings.h"
#include "runtime/sync/robust_lock.h"

namespace skidless::serve {

struct RunState;

struct SharedRoot {
  perf::ServiceSettings settings;
  sync::RobustLock lock;
  RunState* run;
};

Result<> map_shared_memory(int shm_fd);
SharedRoot& shared_root();
std::span<std::byte> undo_memory();

void* allocate_shared(size_t size);
void release_shared(void* block, size_t size);

// A page and `data_pages`, a power of two or none, all zero. Empty if there is no room.
std::span<std::byte> allocate_ring(size_t data_pages);
void release_ring(std::span<std::byte> ring);
uint64_t offset_in_shm(std::span<std::byte> ring);

// Puts `new` and `delete` of a derived type in the shared memory.
struct Shared {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its delete is the sized one
  static void* operator new(size_t size) { return allocate_shared(size); }
  static void operator delete(void* block, size_t size) { release_shared(block, size); }
};

}  // namespace skidless::serve
