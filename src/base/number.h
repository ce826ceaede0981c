#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

#include "base/units.h"

namespace skidless {

// All of `text` must be a decimal number that fits.
template <std::integral Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

inline constexpr const char* kSizeForm = "a size is a whole number, with K, M or G after it";

inline std::optional<uint64_t> parse_size(std::string_view text) {
  uint64_t unit = 1;
  if (text.ends_with('K') || text.ends_with('k')) unit = kKiB;
  if (text.ends_with('M') || text.ends_with('m')) unit = kMiB;
  if (text.ends_with('G') || text.ends_with('g')) unit = kGiB;
  if (unit != 1) text.remove_suffix(1);
  const auto number = parse_number<uint64_t>(text);
  return number && *number <= UINT64_MAX / unit ? std::optional(*number * unit) : std::nullopt;
}

}  // namespace skidless
