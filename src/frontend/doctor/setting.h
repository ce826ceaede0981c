#pragma once

#include <fstream>
#include <optional>

namespace skidless::doctor {

// The number in a file of /proc or /sys.
inline std::optional<int> read_setting(const char* path) {
  int value = 0;
  return std::ifstream(path) >> value ? std::optional(value) : std::nullopt;
}

}  // namespace skidless::doctor
