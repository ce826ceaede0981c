#pragma once

#include <algorithm>
#include <span>
#include <string_view>

namespace skidless {

// Returns what precedes the first `separator`, or all, and removes both from `text`.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

// A field that ends at its first NUL, or has none.
constexpr std::string_view text_of(std::span<const char> field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

// Without blanks at either end.
constexpr std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// What follows the last slash, or all.
constexpr std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace skidless
