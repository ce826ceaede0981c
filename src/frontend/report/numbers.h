#pragma once

#include <cstdint>
#include <string>

namespace skidless::report {

inline std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace skidless::report
