#include "common/counts/event_list.h"
#include "fuzzer.h"

namespace skidless::fuzz {

std::vector<std::string> seeds() {
  return {"instructions", "{cycles,branches}:u,loads:u", "L1-dcache-loads,{calls,returns},TAKEN-BRANCHES"};
}

bool try_input(std::string_view input) {
  const auto events = counts::parse_event_lists(std::array{std::string(input)});
  if (!events) {
    require(!events.error().what.empty(), "an error says what is wrong");
    return false;
  }
  counts::EventSet seen;
  for (const counts::NamedEvent& named : *events) {
    require(!seen.has(named.event), "no event is listed twice");
    seen.add(named.event);
  }
  return true;
}

}  // namespace skidless::fuzz
