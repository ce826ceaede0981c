// The loop that every examination counts. What it retires is known from its text.
#pragma once

#include <cstdint>

namespace skidless::doctor {

// A prime, so that most periods put successive overflows on each instruction in turn.
inline constexpr uint64_t kInstructionsPerIteration = 7;
// Neither all branches (4), nor the taken ones (2), nor the taken conditional ones (1) come to this.
inline constexpr uint64_t kConditionalsPerIteration = 3;

// `iterations` is at least 1. The multiplications wait for each other, which keeps a fast CPU's rate of
// overflows below that at which the kernel throttles.
inline void spin(uint64_t iterations) {
  uint64_t product = 3;
  asm volatile(
      "1: imul %1, %1\n"
      "   imul %1, %1\n"
      "   jmp 2f\n"
      "2: dec %0\n"
      "   js 3f\n"
      "   jo 3f\n"
      "   jnz 1b\n"
      "3:"
      : "+r"(iterations), "+r"(product)
      :
      : "cc", "memory");
}

}  // namespace skidless::doctor
