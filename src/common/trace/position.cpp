#include "common/trace/position.h"

#include <fmt/core.h>

#include "base/number.h"

namespace skidless::trace {

std::string Position::text() const {
  return instructions == 0 ? fmt::format("{}:{}", stream, event)
                           : fmt::format("{}:{}+{}", stream, event, instructions);
}

std::optional<Position> Position::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const size_t plus = std::min(text.find('+'), text.size());
  if (colon >= plus) return std::nullopt;
  const auto stream = parse_number<StreamId>(text.substr(0, colon));
  const auto event = parse_number<uint64_t>(text.substr(colon + 1, plus - colon - 1));
  const auto instructions = parse_number<uint64_t>(plus == text.size() ? "0" : text.substr(plus + 1));
  if (!stream || !event || !instructions) return std::nullopt;
  return Position{*stream, *event, *instructions};
}

}  // namespace skidless::trace
