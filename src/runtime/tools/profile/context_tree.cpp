#include "runtime/tools/profile/context_tree.h"

#include <utility>

namespace skidless::profile {
namespace {

constexpr size_t kMaxNodes = 1 << 19;

}  // namespace

ContextTree::Id ContextTree::child(Id parent, samples::ArcId function, bool is_in_chain) {
  if (parent != 0 && nodes_[parent].function == samples::kNoArc) return parent;
  const auto key = [&] { return uint64_t{parent} << 32 | function; };
  if (const auto known = children_.find(key()); known != children_.end()) return known->second;
  for (Id at = parent; is_in_chain; at = nodes_[at].parent) {
    if (nodes_[at].function == function) return children_[key()] = at;
    if (!nodes_[at].is_repeat) break;
  }
  if (nodes_.size() >= kMaxNodes) function = samples::kNoArc;
  const auto [entry, is_new] = children_.try_emplace(key(), static_cast<Id>(nodes_.size()));
  if (is_new) {
    nodes_.push_back({parent, function, is_in_chain});
    counts_.resize(counts_.size() + events_);
  }
  return entry->second;
}

std::vector<samples::ContextsCounted> ContextTree::take() {
  std::vector<samples::ContextsCounted> pieces;
  for (Id id = 1; id < nodes_.size(); id++) {
    if ((id - 1) % samples::kMaxRowsInMessage == 0) pieces.push_back({.first = id});
    pieces.back().contexts.push_back({nodes_[id].parent, nodes_[id].function});
    for (uint64_t& count : std::span(counts_of(id), events_))
      pieces.back().counts.push_back(std::exchange(count, 0));
  }
  return pieces;
}

}  // namespace skidless::profile
