#include "runtime/tools/serve/shared_memory.h"

#include <sys/mman.h>

#include <bit>

#include "base/fatal.h"
#include "base/own_memory.h"
#include "common/run_shm/run_shm.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/tools/serve/undo_log.h"

namespace skidless::serve {
namespace {

using undo_log::edit;

constexpr uint64_t kStart = engine::layout::kToolMemory;
constexpr uint64_t kSize = perf::ServiceSettings::kMemorySize;
constexpr uint64_t kHeapSize = kSize / 4;
constexpr uint64_t kUndoSize = kSize / 8;
constexpr uint64_t kRingsStart = kHeapSize + kUndoSize;
constexpr size_t kMinBlock = 32;
static_assert(kStart + kSize <= engine::layout::kReserved.end.raw);

// Hands out a stretch of addresses, and keeps what comes back by its class of size.
struct Pool {
  struct Free {
    Free* next;
  };

  uint64_t used;
  std::array<Free, 64> free;

  void* take(size_t size_class, size_t size, uint64_t start, uint64_t capacity) {
    if (Free* block = free[size_class].next) {
      edit(free[size_class]) = std::exchange(edit(*block), {});
      return block;
    }
    if (size > capacity - used) return nullptr;
    return reinterpret_cast<void*>(start + std::exchange(edit(used), used + size));
  }
  void give(size_t size_class, void* block) {
    edit(*static_cast<Free*>(block)) = free[size_class];
    edit(free[size_class]) = {static_cast<Free*>(block)};
  }
};

struct Head {
  SharedRoot root;
  Pool heap;
  Pool rings;
};
static_assert(sizeof(Head) <= kPageSize);

Head& head() { return *reinterpret_cast<Head*>(kStart); }

size_t block_size(size_t size) { return std::bit_ceil(std::max(size, kMinBlock)); }

}  // namespace

Result<> map_shared_memory(int shm_fd) {
  const long result = own_memory::map_at(
      kStart, {kSize, PROT_READ | PROT_WRITE, MAP_SHARED, shm_fd, run_shm::RunShm::tool_memory_offset()});
  if (sys::failed(result)) {
    return Error{.what = "cannot map the shared memory for the events",
                 .cause = describe_errno(result),
                 .remedy = "leave 1 GiB of address space for it (ulimit -v)"};
  }
  sys::call(SYS_madvise, kStart, kSize, MADV_DONTDUMP);
  return {};
}

SharedRoot& shared_root() { return head().root; }

std::span<std::byte> undo_memory() { return {reinterpret_cast<std::byte*>(kStart + kHeapSize), kUndoSize}; }

void* allocate_shared(size_t size) {
  size = block_size(size);
  void* block = head().heap.take(std::bit_width(size), size, kStart + kPageSize, kHeapSize - kPageSize);
  if (block == nullptr)
    exit_without_allocating("the run's events have filled their 256 MiB of shared memory");
  return block;
}

void release_shared(void* block, size_t size) {
  // This same transaction may use it again.
  undo_log::save(block, size);
  head().heap.give(std::bit_width(block_size(size)), block);
}

std::span<std::byte> allocate_ring(size_t data_pages) {
  if (data_pages >= kSize / kPageSize) return {};
  const size_t size = (data_pages + 1) * kPageSize;
  void* ring = head().rings.take(std::bit_width(data_pages), size, kStart + kRingsStart, kSize - kRingsStart);
  return {static_cast<std::byte*>(ring), ring != nullptr ? size : 0};
}

void release_ring(std::span<std::byte> ring) {
  // If the pages cannot be cleared, they are not used again.
  if (sys::call(SYS_madvise, ring.data(), ring.size(), MADV_REMOVE) < 0) return;
  head().rings.give(std::bit_width(ring.size() / kPageSize - 1), ring.data());
}

uint64_t offset_in_shm(std::span<std::byte> ring) {
  return run_shm::RunShm::tool_memory_offset() + (sys::word(ring.data()) - kStart);
}

}  // namespace skidless::serve
