// The memory that holds a run's events. It is at the same address in every process, so ordinary
// containers and pointers work in it. Whoever allocates holds the shared lock.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/result.h"
#include "perf/service_settings.h"
#include "sched/turn_lock.h"

namespace skidless::serve {

struct World;

struct SharedRoot {
  perf::ServiceSettings settings;
  sched::TurnLock lock;
  World* world;
};

Result<> map_shared_memory(int ledger_fd);
SharedRoot& shared_root();

void* allocate_shared(size_t size);
void release_shared(void* block, size_t size);

// A page and `data_pages`, a power of two or none, all zero. Empty if there is no room.
std::span<std::byte> allocate_ring(size_t data_pages);
void release_ring(std::span<std::byte> ring);
uint64_t offset_in_ledger(std::span<std::byte> ring);

template <typename T>
struct SharedAllocator {
  using value_type = T;

  SharedAllocator() = default;
  template <typename Other>
  SharedAllocator(const SharedAllocator<Other>& /*other*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(size_t count) { return static_cast<T*>(allocate_shared(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { release_shared(block, count * sizeof(T)); }
  bool operator==(const SharedAllocator&) const = default;
};

template <typename T>
using SharedVector = std::vector<T, SharedAllocator<T>>;
template <typename Key, typename T>
using SharedMap = std::map<Key, T, std::less<>, SharedAllocator<std::pair<const Key, T>>>;

// Puts `new` and `delete` of a derived type in the shared memory.
struct Shared {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its delete is the sized one
  static void* operator new(size_t size) { return allocate_shared(size); }
  static void operator delete(void* block, size_t size) { release_shared(block, size); }
};

}  // namespace skidless::serve
