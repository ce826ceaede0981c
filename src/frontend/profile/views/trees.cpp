// Callees under their callers, or callers under their callees. Only the rows that are shown are ever made.
#include <algorithm>
#include <queue>
#include <utility>

#include "frontend/profile/function_tree.h"
#include "frontend/profile/views/columns.h"

namespace skidless::profile {
namespace {

constexpr double kLeastShareOfBranch = 0.01;
constexpr size_t kMostBranches = 100;

// So much of a row's count has come by this node of the stacks.
struct Part {
  NodeId node;
  uint64_t count;
};

struct Branch {
  FunctionId function = 0;
  NodeId parent = kRoot;
  std::vector<Part> parts;
  uint64_t count = 0;
  std::vector<NodeId> shown;  // of its children
};

class TreeView {
 public:
  enum class Direction : uint8_t { Down, Up };

  TreeView(const Selection& selection, Direction direction)
      : selection_(selection),
        direction_(direction),
        tree_(selection.profile, selection.event),
        nodes_(tree_.nodes()) {
    find_start_up();
    grow();
  }

  std::string text() const;

 private:
  bool is_thread(NodeId id) const {
    return selection_.profile.names.functions[nodes_[id].function].kind == Function::Kind::Thread;
  }
  bool matches(NodeId id) const { return selection_.matches[nodes_[id].function]; }
  void find_start_up();
  std::vector<Part> outermost(auto is_wanted, std::vector<NodeId> unseen) const;
  std::vector<Part> roots() const;
  std::vector<Part> next_parts(const Branch& branch) const;
  void grow();
  uint64_t self_of(const Branch& branch) const;

  const Selection& selection_;
  Direction direction_;
  FunctionTree tree_;
  const std::vector<FunctionTree::Node>& nodes_;
  std::vector<bool> is_start_up_;
  std::vector<Branch> branches_{1};
};

// Those are the library's frames that mostly lead to the user's, and have none of the user's above.
void TreeView::find_start_up() {
  std::vector<uint64_t> under_own(nodes_.size());
  for (size_t id = nodes_.size() - 1; id != kRoot; id--) {
    if (selection_.is_own[nodes_[id].function]) under_own[id] = nodes_[id].total;
    under_own[nodes_[id].parent] += under_own[id];
  }
  is_start_up_.assign(nodes_.size(), true);
  for (NodeId id = kRoot + 1; id < nodes_.size(); id++) {
    const FunctionTree::Node& node = nodes_[id];
    is_start_up_[id] = is_start_up_[node.parent] && !selection_.is_own[node.function] &&
                       node.self <= selection_.whole / 100 &&
                       (is_thread(id) || under_own[id] > node.total / 2);
  }
}

std::vector<Part> TreeView::outermost(auto is_wanted, std::vector<NodeId> unseen) const {
  std::vector<Part> parts;
  while (!unseen.empty()) {
    const NodeId id = unseen.back();
    unseen.pop_back();
    if (is_wanted(id)) {
      parts.push_back({id, nodes_[id].total});
    } else {
      unseen.insert(unseen.end(), nodes_[id].children.begin(), nodes_[id].children.end());
    }
  }
  return parts;
}

std::vector<Part> TreeView::roots() const {
  const std::vector<NodeId>& threads = nodes_[kRoot].children;
  if (!selection_.matches.empty()) return outermost([&](NodeId id) { return matches(id); }, threads);
  if (direction_ == Direction::Down) return outermost([&](NodeId id) { return !is_start_up_[id]; }, threads);
  std::vector<Part> parts;
  for (NodeId id = kRoot + 1; id < nodes_.size(); id++) {
    if (nodes_[id].self != 0) parts.push_back({id, nodes_[id].self});
  }
  return parts;
}

// A function that calls itself has one row.
std::vector<Part> TreeView::next_parts(const Branch& branch) const {
  const auto is_another = [&](NodeId id) { return id == kRoot || nodes_[id].function != branch.function; };
  std::vector<NodeId> starts;
  std::vector<Part> parts;
  for (auto [id, count] : branch.parts) {
    starts.push_back(id);
    while (!is_another(id)) id = nodes_[id].parent;
    if (!is_start_up_[id] && !is_thread(id)) parts.push_back({id, count});
  }
  return direction_ == Direction::Up ? parts : outermost(is_another, std::move(starts));
}

// The largest first, so that a limit keeps those.
void TreeView::grow() {
  const Names& names = selection_.profile.names;
  const auto is_smaller = [&](NodeId one, NodeId other) {
    return std::tie(branches_[one].count, names.functions[branches_[other].function].name, other) <
           std::tie(branches_[other].count, names.functions[branches_[one].function].name, one);
  };
  std::priority_queue<NodeId, std::vector<NodeId>, decltype(is_smaller)> waiting(is_smaller);
  const auto offer = [&](NodeId parent, const std::vector<Part>& parts) {
    std::map<FunctionId, Branch> by_function;
    for (const Part& part : parts) {
      const FunctionId function = nodes_[part.node].function;
      Branch& branch = by_function.try_emplace(function, Branch{function, parent}).first->second;
      branch.parts.push_back(part);
      branch.count += part.count;
    }
    for (auto& [function, branch] : by_function) {
      if (branch.count < selection_.least(kLeastShareOfBranch)) continue;
      branches_.push_back(std::move(branch));
      waiting.push(static_cast<NodeId>(branches_.size() - 1));
    }
  };
  offer(kRoot, roots());
  for (size_t left =
           selection_.options.rows.value_or(selection_.options.least_share ? SIZE_MAX : kMostBranches);
       left != 0 && !waiting.empty(); left--) {
    const NodeId id = waiting.top();
    waiting.pop();
    branches_[branches_[id].parent].shown.push_back(id);
    offer(id, next_parts(branches_[id]));
  }
}

uint64_t TreeView::self_of(const Branch& branch) const {
  uint64_t self = branch.count;
  for (const Part& part : next_parts(branch)) self -= part.count;
  return self;
}

// An only child stands directly under its parent, so that a long chain takes no width.
std::string TreeView::text() const {
  std::vector<TextRow> rows;
  std::vector<std::string> indents{""};
  const auto add_row = [&](NodeId id) {
    const Branch& branch = branches_[id];
    const std::vector<NodeId>& siblings = branches_[branch.parent].shown;
    std::string indent = indents.back();
    std::string below = indent;
    if (branch.parent == kRoot) {
      indent = "* ";
      below = "  ";
    } else if (siblings.size() > 1) {
      indent += id == siblings.back() ? "`-" : "|-";
      below += id == siblings.back() ? "  " : "| ";
    }
    indents.push_back(below);
    rows.push_back({{selection_.share(branch.count)},
                    branch.function,
                    place_of(branch.function, selection_.profile.names),
                    indent});
    if (direction_ == Direction::Down) rows.back().numbers.push_back(selection_.share(self_of(branch)));
  };
  walk(
      [&](NodeId id) -> auto& { return branches_[id].shown; }, add_row,
      [&](NodeId /*id*/) { indents.pop_back(); });
  using Titles = std::vector<std::string>;
  return "\n" + in_columns(selection_,
                           direction_ == Direction::Down
                               ? Titles{"Inclusive", "Self", "Function, and its callees", "Source"}
                               : Titles{"Share", "Function, and its callers", "Source"},
                           rows);
}

}  // namespace

std::string top_down(const Selection& selection) {
  return TreeView(selection, TreeView::Direction::Down).text();
}

std::string bottom_up(const Selection& selection) {
  return TreeView(selection, TreeView::Direction::Up).text();
}

}  // namespace skidless::profile
