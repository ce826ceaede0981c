#pragma once

#include <vector>

#include "frontend/profile/call_tree.h"

namespace skidless::profile {

// Goes through a tree, depth first, from the root's children. A stack can be deeper than ours, so it does
// not recurse. `children_of` returns a range that stays in place.
template <typename Children, typename Enter, typename Leave>
void walk(Children children_of, Enter enter, Leave leave) {
  std::vector<std::pair<NodeId, size_t>> path{{kRoot, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (const auto& children = children_of(node); next < children.size()) {
      const NodeId child = children[next++];
      enter(child);
      path.emplace_back(child, 0);
    } else {
      if (node != kRoot) leave(node);
      path.pop_back();
    }
  }
}

}  // namespace skidless::profile
