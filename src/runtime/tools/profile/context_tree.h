// A thread's exact counts for each chain of functions, for a flame graph.
//
// Recursion would make the tree grow without end. So a call that adds no new function to the chain goes back
// to an earlier node, if the chain there has the same functions. Each function's total over the tree stays
// exact.
#pragma once

#include <unordered_map>
#include <vector>

#include "common/samples/messages.h"

namespace skidless::profile {

class ContextTree {
 public:
  using Id = uint32_t;

  explicit ContextTree(size_t events) : events_(events), nodes_(1), counts_(events) {}

  // `function` is the first arc that led there.
  Id child(Id parent, samples::ArcId function, bool is_in_chain);
  uint64_t* counts_of(Id node) { return &counts_[node * events_]; }

  // Lists all nodes, and sets their counts to zero.
  std::vector<samples::ContextsCounted> take();

 private:
  struct Node {
    Id parent = 0;
    samples::ArcId function = samples::kNoArc;
    bool is_repeat = false;
  };

  size_t events_;
  std::vector<Node> nodes_;
  std::vector<uint64_t> counts_;
  std::unordered_map<uint64_t, Id> children_;
};

}  // namespace skidless::profile
