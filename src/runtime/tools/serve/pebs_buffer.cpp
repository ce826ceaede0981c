#include "runtime/tools/serve/pebs_buffer.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "runtime/tools/serve/shared_memory.h"
#include "runtime/tools/serve/undo_log.h"

namespace skidless::serve {

struct PebsBuffer::Block {
  size_t size;  // with this header
  std::atomic<size_t> used;

  std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
};

PebsBuffer::~PebsBuffer() {
  if (block_ != nullptr) release_shared(block_, block_->size);
}

size_t PebsBuffer::size() const { return block_ != nullptr ? block_->used.load() : 0; }

void PebsBuffer::append(std::span<const std::byte> record) {
  const size_t needed = sizeof(Block) + size() + record.size();
  if (block_ == nullptr || needed > block_->size) {
    const std::span<const std::byte> held = take();
    auto* larger = new (allocate_shared(std::bit_ceil(needed))) Block{std::bit_ceil(needed), held.size()};
    std::ranges::copy(held, larger->bytes());
    if (block_ != nullptr) release_shared(block_, block_->size);
    undo_log::edit(*this).block_ = larger;
  }
  std::ranges::copy(record, block_->bytes() + size());
  block_->used += record.size();
}

std::span<const std::byte> PebsBuffer::take() {
  if (block_ == nullptr) return {};
  return {block_->bytes(), block_->used.exchange(0)};
}

}  // namespace skidless::serve
