#include "frontend/profile/call_tree.h"

namespace skidless::profile {

CallTree::CallTree(size_t events) : events_(events), nodes_(1), counts_(events), cells_(1024, kRoot) {}

NodeId& CallTree::cell_for(const Node& node) {
  constexpr uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
  // Neighbouring addresses stay neighbours: exact counts come in order, and so miss the cache less.
  constexpr uint64_t kNeighbours = 64;
  const uint64_t key = (uint64_t{node.parent} << 32 | node.module) * kGoldenRatio + node.offset / kNeighbours;
  const uint64_t hash = (key ^ key >> 32) * kGoldenRatio >> 32;
  for (uint64_t at = hash + node.offset % kNeighbours, step = 1;; at += step++) {
    NodeId& cell = cells_[at & (cells_.size() - 1)];
    if (cell == kRoot || nodes_[cell] == node) return cell;
  }
}

NodeId CallTree::child(NodeId parent, Location location) {
  const Node node{parent, location.module, location.offset};
  NodeId& cell = cell_for(node);
  if (cell != kRoot) return cell;
  const NodeId added = cell = static_cast<NodeId>(nodes_.size());
  nodes_.push_back(node);
  counts_.resize(counts_.size() + events_);
  if (2 * nodes_.size() > cells_.size()) {
    cells_.assign(4 * cells_.size(), kRoot);
    for (NodeId id = kRoot + 1; id < nodes_.size(); id++) cell_for(nodes_[id]) = id;
  }
  return added;
}

}  // namespace skidless::profile
