#include <algorithm>
#include <tuple>

#include "frontend/profile/formats.h"

namespace skidless::profile {

std::vector<report::FunctionCounts> counts_by_function(const Profile& profile) {
  std::vector<report::FunctionCounts> functions;
  functions.reserve(profile.names.functions.size());
  for (const Function& function : profile.names.functions)
    functions.push_back({function.name, function.object});
  for (NodeId node = kRoot + 1; node < profile.tree.nodes().size(); node++) {
    counts::Counts& counts = functions[profile.names.frames_of(node).front().function].counts;
    for (size_t event = 0; event < profile.events.size(); event++)
      counts[profile.events[event].named.event] += profile.tree.count(node, event);
  }
  std::erase_if(functions,
                [](const report::FunctionCounts& function) { return function.counts == counts::Counts{}; });
  std::ranges::sort(functions, {},
                    [first = profile.events[0].named.event](const report::FunctionCounts& function) {
                      return std::tuple(~function.counts[first], std::string_view(function.name),
                                        std::string_view(function.object));
                    });
  return functions;
}

}  // namespace skidless::profile
