// Raw system calls. A failure is a negative errno. They leave `errno` alone: the runtime's threads
// share one thread-local block.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace skidless::sys {

using Args = std::array<uint64_t, 6>;

constexpr bool failed(long result) { return result < 0 && result > -4096; }

template <typename T>
uint64_t word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uint64_t>(value);
  } else if constexpr (std::is_class_v<T>) {
    return value.raw;
  } else {
    return static_cast<uint64_t>(value);
  }
}

inline long invoke(long number, const Args& args) {
  long result = 0;
  register uint64_t r10 asm("r10") = args[3];
  register uint64_t r8 asm("r8") = args[4];
  register uint64_t r9 asm("r9") = args[5];
  asm volatile("syscall"
               : "=a"(result)
               : "a"(number), "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return result;
}

template <typename... Words>
long call(long number, Words... words) {
  return invoke(number, {word(words)...});
}

}  // namespace skidless::sys
