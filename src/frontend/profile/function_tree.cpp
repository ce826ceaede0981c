#include "frontend/profile/function_tree.h"

#include <algorithm>
#include <tuple>

namespace skidless::profile {

FunctionTree::FunctionTree(const Profile& profile, size_t event) {
  const std::vector<CallTree::Node>& by_address = profile.tree.nodes();
  CallTree merged(1);
  std::vector<NodeId> merged_into(by_address.size(), kRoot);
  for (NodeId id = kRoot + 1; id < by_address.size(); id++) {
    NodeId node = merged_into[by_address[id].parent];
    for (const Frame& frame : profile.names.frames_of(id)) node = merged.child(node, {frame.function});
    merged.count(merged_into[id] = node, 0) += profile.tree.count(id, event);
  }

  nodes_.resize(merged.nodes().size());
  for (auto id = static_cast<NodeId>(nodes_.size() - 1); id != kRoot; id--) {
    Node& node = nodes_[id];
    node.function = merged.nodes()[id].module;
    node.self = merged.count(id, 0);
    node.total += node.self;
    node.parent = merged.nodes()[id].parent;
    Node& parent = nodes_[node.parent];
    parent.total += node.total;
    if (node.total != 0) parent.children.push_back(id);
  }
  const auto order = [&](NodeId id) {
    const Function& function = profile.names.functions[nodes_[id].function];
    return std::tie(function.name, function.object, function.kind, profile.names.files[function.file],
                    function.line);
  };
  for (Node& node : nodes_) std::ranges::sort(node.children, {}, order);
}

}  // namespace skidless::profile
