// The steps of a host thread's life that C++ cannot take.
#pragma once

#include <cstddef>
#include <cstdint>

namespace skidless {

extern "C" {
// Makes a clone or clone3 call with five arguments. The child runs `entry` on its new stack, and never
// returns.
long skidless_clone(long number, const uint64_t* args, void (*entry)(void*), void* argument);
[[noreturn]] void skidless_switch_stack(void* argument, void (*entry)(void*), void* top);
[[noreturn]] void skidless_unmap_and_exit(void* stack, size_t size, int status);
}

}  // namespace skidless
