#pragma once

#include <cstdint>
#include <ctime>

namespace skidless {

// In nanoseconds. The host's vDSO answers, so it makes no system call.
inline uint64_t monotonic_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace skidless
