#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace skidless::report {

inline std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

// With all nine places.
inline std::string in_seconds(std::chrono::nanoseconds time) {
  constexpr int64_t kPerSecond = std::nano::den;
  return std::to_string(time.count() / kPerSecond) + "." +
         std::to_string(kPerSecond + time.count() % kPerSecond).substr(1);
}

}  // namespace skidless::report
