// Virtual time. An instruction takes one nanosecond.
#pragma once

#include <sys/time.h>

#include <cstdint>
#include <ctime>
#include <optional>

namespace skidless::hermetic {

using Nanos = uint64_t;

inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kNever = UINT64_MAX;
inline constexpr Nanos kClockTick = 10 * kMillisecond;

inline constexpr Nanos kUptimeAtStart = 1000 * kSecond;
// 2036-01-01: later than every real file, or make would see times in the future, and yet within 32 bits.
inline constexpr Nanos kDateAtStart = 2'082'758'400 * kSecond;

constexpr Nanos later(Nanos time, Nanos by) { return by > kNever - time ? kNever : time + by; }

// Empty if the kernel would say EINVAL. A century means for ever.
constexpr std::optional<Nanos> nanos_of(timespec time) {
  constexpr time_t kCentury = 100L * 365 * 24 * 3600;
  if (time.tv_sec < 0 || static_cast<uint64_t>(time.tv_nsec) >= kSecond) return std::nullopt;
  return time.tv_sec > kCentury ? kNever : time.tv_sec * kSecond + time.tv_nsec;
}
constexpr std::optional<Nanos> nanos_of(timeval time) {
  if (static_cast<uint64_t>(time.tv_usec) >= kSecond / kMicrosecond) return std::nullopt;
  return nanos_of(timespec{time.tv_sec, static_cast<long>(time.tv_usec * kMicrosecond)});
}

constexpr timespec timespec_of(Nanos time) {
  return {static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
}
constexpr timeval timeval_of(Nanos time) {
  return {static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond / kMicrosecond)};
}

}  // namespace skidless::hermetic
