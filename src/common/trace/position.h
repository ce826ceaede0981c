#pragma once

#include <optional>
#include <string>

#include "common/trace/records.h"

namespace skidless::trace {

// A point in a stream: so many instructions after an event and all of its effects. The threads of a
// stream take turns, so that says which thread runs, too. Events are numbered from 0.
struct Position {
  StreamId stream = 0;
  uint64_t event = 0;
  uint64_t instructions = 0;

  // STREAM:EVENT, and +INSTRUCTIONS unless that is 0.
  std::string text() const;
  static std::optional<Position> parse(std::string_view text);
  auto operator<=>(const Position&) const = default;
};

}  // namespace skidless::trace
