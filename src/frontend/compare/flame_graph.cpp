// A differential flame graph: both runs' stacks in one picture.
#include "frontend/profile/flame_graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/compare/comparison.h"
#include "frontend/compare/function_pairs.h"
#include "frontend/profile/walk.h"
#include "frontend/report/numbers.h"

namespace skidless::compare {
namespace {

using profile::kRoot;
using profile::NodeId;

struct Frame {
  Both<uint64_t> inclusive{};
  // Its own code at the larger of its two counts, so that what has gone still shows, and its callees.
  uint64_t width = 0;
  Both<uint64_t> in_callees{};
  uint64_t callees_width = 0;
  std::vector<NodeId> callees;

  long double growth() const { return static_cast<long double>(inclusive[1]) - inclusive[0]; }
};

// A report from before there were stacks has each function as one.
std::vector<SavedStack> flat_stacks(const std::vector<SavedFunction>& functions) {
  std::vector<SavedStack> stacks;
  stacks.reserve(functions.size());
  for (const SavedFunction& function : functions) stacks.push_back({{}, stacks.size(), function.counts});
  return stacks;
}

// By node of `tree`, whose modules are pairs.
std::vector<Frame> merge(Both<std::vector<SavedStack>> stacks, const FunctionPairs& pairs,
                         const Change& total, profile::CallTree& tree) {
  std::vector<Frame> frames{{.inclusive = {total.before.count, total.after.count}}};
  for (size_t side = 0; side < stacks.size(); side++) {
    std::vector<NodeId> nodes;
    for (const SavedStack& stack : stacks[side]) {
      nodes.push_back(tree.child(stack.parent ? nodes[*stack.parent] : kRoot,
                                 {static_cast<profile::ModuleId>(pairs.pair_of[side][stack.function])}));
      frames.resize(tree.nodes().size());
      frames[nodes.back()].inclusive[side] += stack.inclusive.at(total.event);
    }
  }
  for (auto id = static_cast<NodeId>(frames.size()); id-- > 0;) {
    Frame& frame = frames[id];
    const auto own = [&](size_t side) {
      return frame.inclusive[side] - std::min(frame.inclusive[side], frame.in_callees[side]);
    };
    frame.width = std::max(own(0), own(1)) + frame.callees_width;
    std::ranges::sort(frame.callees, {}, [&](NodeId node) { return pairs.names[tree.nodes()[node].module]; });
    if (id == kRoot || frame.width == 0) continue;
    Frame& caller = frames[tree.nodes()[id].parent];
    for (size_t side = 0; side < stacks.size(); side++) caller.in_callees[side] += frame.inclusive[side];
    caller.callees_width += frame.width;
    caller.callees.push_back(id);
  }
  return frames;
}

// Red has grown and blue has shrunk.
std::string shade_of(long double growth, long double largest) {
  if (growth == 0) return "#e4e4e4";
  return fmt::format("hsl({},85%,{:.0f}%)", growth > 0 ? 4 : 215,
                     92 - 30 * std::sqrt(static_cast<double>(std::abs(growth) / largest)));
}

const Change& total_to_show(const Comparison& comparison) {
  const auto past = std::ranges::find_if(comparison.totals, &Change::is_past_threshold);
  return past != comparison.totals.end() ? *past : comparison.totals.front();
}

}  // namespace

Result<std::string> as_flame_graph(const Comparison& comparison, const SavedReport& before,
                                   const SavedReport& after) {
  if (!before.functions || !after.functions) {
    return Error{.what = "cannot draw a flame graph",
                 .cause = fmt::format("'{}' has no functions", (before.functions ? after : before).path),
                 .remedy = "take both reports with `skidless stat --by-function --json`"};
  }
  const FunctionPairs pairs(*before.functions, *after.functions);
  const Change& total = total_to_show(comparison);
  profile::CallTree tree(0);
  const std::vector<Frame> frames =
      merge(before.stacks.empty() || after.stacks.empty()
                ? Both<std::vector<SavedStack>>{flat_stacks(*before.functions), flat_stacks(*after.functions)}
                : Both<std::vector<SavedStack>>{before.stacks, after.stacks},
            pairs, total, tree);
  long double largest = 0;
  for (const Frame& frame : frames) largest = std::max(largest, std::abs(frame.growth()));

  std::vector<profile::FlameBox> boxes;
  uint64_t at = 0;
  size_t depth = 0;
  const auto enter = [&](NodeId id) {
    const Frame& frame = frames[id];
    boxes.push_back({id == kRoot ? "all" : pairs.names[tree.nodes()[id].module].name,
                     fmt::format("{} -> {} {}, {}{}", report::with_commas(frame.inclusive[0]),
                                 report::with_commas(frame.inclusive[1]), printable(total.event),
                                 frame.growth() < 0 ? "-" : "+",
                                 report::with_commas(static_cast<uint64_t>(std::abs(frame.growth())))),
                     shade_of(frame.growth(), largest), at, frame.width, depth++});
  };
  enter(kRoot);
  profile::walk(
      [&](NodeId id) -> auto& { return frames[id].callees; }, enter,
      [&](NodeId id) {
        depth--;
        at += frames[id].width - frames[id].callees_width;
      });
  return profile::draw_flame_graph(
      printable(fmt::format("Red has more {}{}, blue fewer: {} -> {}",
                            comparison.modelled.contains(total.event) ? "modelled " : "", total.event,
                            before.path, after.path)),
      boxes);
}

}  // namespace skidless::compare
