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

// The number that `text` starts with, or 0.
template <std::integral Number>
Number leading_number(std::string_view text, int base = 10) {
  Number number = 0;
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

// The one behind the first `key`, as in the files of /proc.
template <std::integral Number>
Number number_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  return at != std::string_view::npos ? leading_number<Number>(text.substr(at + key.size())) : 0;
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
