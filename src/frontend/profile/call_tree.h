// Every distinct stack that has been seen, with its events. Stacks share what they have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace skidless::profile {

using ModuleId = uint32_t;
using NodeId = uint32_t;

inline constexpr NodeId kRoot = 0;

// The same in every process, wherever the module is mapped.
struct Location {
  ModuleId module = 0;
  uint64_t offset = 0;

  bool operator==(const Location&) const = default;
};

class CallTree {
 public:
  // A node comes after its parent.
  struct Node {
    NodeId parent = kRoot;
    ModuleId module = 0;
    uint64_t offset = 0;

    bool operator==(const Node&) const = default;
  };

  explicit CallTree(size_t events);

  NodeId child(NodeId parent, Location location);
  // What has happened with just this stack, and not in its callees.
  uint64_t& count(NodeId node, size_t event) { return counts_[node * events_ + event]; }
  uint64_t count(NodeId node, size_t event) const { return counts_[node * events_ + event]; }
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  NodeId& cell_for(const Node& node);

  size_t events_;
  std::vector<Node> nodes_;
  std::vector<uint64_t> counts_;
  // A hash table with open addressing: there can be millions of nodes, and each sample looks up many.
  std::vector<NodeId> cells_;
};

}  // namespace skidless::profile
