#pragma once

#include <cstddef>
#include <span>

#include "base/non_copyable.h"

namespace skidless::serve {

// A counter's PEBS records until its interrupt. What has gone to a ring cannot be taken back, so how full
// this is stays out of the undo log: a killed thread may lose records, but never repeats one.
class PebsBuffer : NonCopyable {
 public:
  ~PebsBuffer();

  size_t size() const;
  void append(std::span<const std::byte> record);
  // Empties it. The bytes stay until the next append.
  std::span<const std::byte> take();

 private:
  struct Block;

  Block* block_ = nullptr;
};

}  // namespace skidless::serve
