// What happens before libc starts. The vDSO and the stack, which the kernel has put at random addresses,
// move to the runtime's own range. libc is given no environment, because the real one is the guest's.
#pragma once

#include <cstdint>
#include <span>

namespace skidless::startup {

// These lie on the stack that the kernel made.
std::span<char*> arguments();
std::span<char*> environment();
const uint64_t* auxv();

// Unmaps that stack.
void release_kernel_stack();

}  // namespace skidless::startup
