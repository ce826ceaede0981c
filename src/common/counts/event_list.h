#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "common/counts/event.h"

namespace skidless::counts {

struct NamedEvent {
  Event event;
  std::string spelling;  // as the user wrote it
};

// Parses the arguments of -e in perf's syntax: "a,b", "{a,b}", "a:u", "{a,b}:u", in any letter case.
// An event that is named twice is listed once.
Result<std::vector<NamedEvent>> parse_event_lists(std::span<const std::string> lists);

}  // namespace skidless::counts
