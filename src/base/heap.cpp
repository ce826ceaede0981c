#include "base/heap.h"

#include <sys/mman.h>

#include <bit>
#include <utility>

#include "base/fatal.h"
#include "base/own_memory.h"
#include "base/units.h"

namespace skidless::heap {
namespace {

// Small blocks come in powers of two and are kept for reuse. Large ones go back to the kernel.
constexpr size_t kLargestSmall = 64 * kKiB;
constexpr size_t kChunkSize = 4 * kLargestSmall;

// Stands directly before the bytes that the caller gets.
struct Header {
  std::byte* block;
  size_t size;
};

struct FreeBlock {
  FreeBlock* next;
};

constinit Mutex heap_lock;
constinit std::array<FreeBlock*, std::bit_width(kLargestSmall) + 1> free_blocks{};
constinit std::byte* chunk = nullptr;
constinit size_t chunk_left = 0;

std::byte* map(size_t size) {
  const long address = own_memory::map({size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS});
  if (sys::failed(address)) exit_without_allocating("out of memory: raise the limits (ulimit -v, ulimit -d)");
  return reinterpret_cast<std::byte*>(address);
}

std::byte* take_small(size_t size) {
  const Lock held(heap_lock);
  FreeBlock*& first = free_blocks[std::bit_width(size)];
  if (first != nullptr) return reinterpret_cast<std::byte*>(std::exchange(first, first->next));
  if (chunk_left < size) {
    chunk = map(kChunkSize);
    chunk_left = kChunkSize;
  }
  chunk_left -= size;
  return std::exchange(chunk, chunk + size);
}

}  // namespace

void* allocate(size_t size, size_t alignment) {
  alignment = std::max(alignment, sizeof(Header));
  size_t whole = size + alignment;
  if (whole <= kLargestSmall) whole = std::bit_ceil(whole);
  std::byte* block = whole <= kLargestSmall ? take_small(whole) : map(whole);
  auto* start = reinterpret_cast<Header*>(align_up(sys::word(block) + sizeof(Header), alignment));
  start[-1] = {block, whole};
  return start;
}

void release(void* block) {
  if (block == nullptr) return;
  const Header header = static_cast<Header*>(block)[-1];
  if (header.size > kLargestSmall) {
    own_memory::unmap(header.block, header.size);
    return;
  }
  const Lock held(heap_lock);
  auto* freed = reinterpret_cast<FreeBlock*>(header.block);
  freed->next = std::exchange(free_blocks[std::bit_width(header.size)], freed);
}

Frozen::Frozen() : heap_(heap_lock), mappings_(own_memory::mutex()) {}

}  // namespace skidless::heap
