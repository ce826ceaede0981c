#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace skidless {

// All of `text` must be a decimal number that fits.
template <std::integral Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace skidless
