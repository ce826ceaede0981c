// The fields of an XSAVE image.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace skidless::x86 {

template <typename T>
T get(std::span<const std::byte> image, size_t offset) {
  T value;
  std::memcpy(&value, &image[offset], sizeof value);
  return value;
}

template <typename T>
void put(std::span<std::byte> image, size_t offset, T value) {
  std::memcpy(&image[offset], &value, sizeof value);
}

}  // namespace skidless::x86
