#include "trace/position.h"

#include <fmt/core.h>

#include <charconv>

namespace skidless::trace {
namespace {

template <typename T>
bool read_number(std::string_view text, T& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

}  // namespace

std::string Position::text() const {
  return instructions == 0 ? fmt::format("{}:{}", stream, event)
                           : fmt::format("{}:{}+{}", stream, event, instructions);
}

std::optional<Position> Position::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const size_t plus = std::min(text.find('+'), text.size());
  Position position;
  const bool valid = colon < plus && read_number(text.substr(0, colon), position.stream) &&
                     read_number(text.substr(colon + 1, plus - colon - 1), position.event) &&
                     (plus == text.size() || read_number(text.substr(plus + 1), position.instructions));
  return valid ? std::optional(position) : std::nullopt;
}

}  // namespace skidless::trace
