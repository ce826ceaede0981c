// The runtime's heap. libc's keeps its state in thread-local memory, which the runtime's threads share.
#pragma once

#include <cstddef>

#include "base/mutex.h"

namespace skidless::heap {

// Ends the process if memory is short. `alignment` is at most a page.
void* allocate(size_t size, size_t alignment);
void release(void* block);

// Held around fork.
Mutex& mutex();

}  // namespace skidless::heap
