#pragma once

#include "frontend/profile/profile.h"
#include "frontend/profile/walk.h"

namespace skidless::profile {

// One event's stacks as lists of functions, the inlined ones included, whichever line each was at.
class FunctionTree {
 public:
  struct Node {
    FunctionId function = 0;
    NodeId parent = kRoot;
    uint64_t self = 0;
    uint64_t total = 0;
    // By name. None has a total of zero.
    std::vector<NodeId> children;
  };

  FunctionTree(const Profile& profile, size_t event);

  // A node comes after its parent.
  const std::vector<Node>& nodes() const { return nodes_; }
  uint64_t total() const { return nodes_[kRoot].total; }

  // Each is called with a Node.
  template <typename Enter, typename Leave>
  void walk(Enter enter, Leave leave) const {
    profile::walk(
        [&](NodeId id) -> auto& { return nodes_[id].children; }, [&](NodeId id) { enter(nodes_[id]); },
        [&](NodeId id) { leave(nodes_[id]); });
  }

 private:
  std::vector<Node> nodes_;
};

}  // namespace skidless::profile
