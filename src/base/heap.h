// The runtime's heap. libc's keeps its state in thread-local memory, which the runtime's threads share.
#pragma once

#include <cstddef>

#include "base/mutex.h"

namespace skidless::heap {

// Ends the process if memory is short. `alignment` is at most a page.
void* allocate(size_t size, size_t alignment);
void release(void* block);

// While one exists, no thread is within the heap or own_memory.h, and its own thread must not enter them.
class Frozen {
 public:
  Frozen();

 private:
  Lock heap_;
  Lock mappings_;
};

}  // namespace skidless::heap
