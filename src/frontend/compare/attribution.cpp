#include "frontend/compare/attribution.h"

#include <algorithm>
#include <utility>

namespace skidless::compare {
namespace {

// A step has at least this share of the whole change, and of its caller's.
constexpr long double kSmallestShare = 0.05;
constexpr size_t kMaxCallees = 4;
constexpr size_t kMaxSteps = 2000;
// Of a chain of callers that only pass a change on, the innermost are shown.
constexpr size_t kCallersShown = 2;
// If the number of calls explains this much of a change, its cause is in the caller.
constexpr long double kExplainedByCalls = 0.8;

class Attributor {
 public:
  Attributor(const Change& whole, const FunctionPairs& pairs, Both<const std::vector<SavedCall>*> calls,
             const std::vector<Change>& own)
      : whole_(whole), pairs_(pairs), own_(own), functions_(pairs.names.size() + 1) {
    for (size_t side = 0; side < calls.size(); side++) {
      for (const SavedCall& call : *calls[side]) {
        const size_t callee = pairs.pair_of[side][call.callee];
        Function& caller = functions_[call.caller ? pairs.pair_of[side][*call.caller] : root()];
        const uint64_t inclusive = call.inclusive.at(whole.event);
        caller.callees[callee][side].push_back(&call);
        caller.in_callees[side] += inclusive;
        functions_[callee].inclusive[side] += inclusive;
      }
    }
  }

  std::vector<Step> steps() {
    for (const Branch& branch : branches_of(root(), whole_.size())) add(branch, 0);
    return std::move(steps_);
  }

 private:
  using Sites = Both<std::vector<const SavedCall*>>;
  struct Function {
    std::map<size_t, Sites> callees;
    Both<uint64_t> inclusive{};
    Both<uint64_t> in_callees{};
    bool is_followed = false;
  };
  struct Branch {
    Step step;
    std::optional<size_t> callee;
  };

  size_t root() const { return pairs_.names.size(); }

  Change change_of(const FunctionName& name, Both<uint64_t> counts) const {
    return {
        whole_.event, name.name, name.object, {counts[0], whole_.before.per}, {counts[1], whole_.after.per}};
  }

  // Lines move from one build to the next, so a site is known by its counts. The one that has changed is
  // the largest of those that have no twin.
  const SavedCall& changed_site(Sites sites, bool has_grown) const {
    const auto inclusive = [&](const SavedCall* call) { return call->inclusive.at(whole_.event); };
    const SavedCall* any = sites[sites[1].empty() ? 0 : 1].front();
    const auto drop_twins = [&](auto key) {
      std::erase_if(sites[1], [&](const SavedCall* after) {
        const auto twin = std::ranges::find_if(sites[0], [&](const SavedCall* before) {
          return change_of({}, {key(before), key(after)}).size() == 0;
        });
        if (twin == sites[0].end()) return false;
        sites[0].erase(twin);
        return true;
      });
    };
    drop_twins(inclusive);
    if (sites[0].size() != sites[1].size()) drop_twins([](const SavedCall* call) { return call->calls; });
    const auto& left = sites[1].empty() && !has_grown ? sites[0] : sites[1];
    return left.empty() ? *any : *std::ranges::max(left, {}, inclusive);
  }

  Step step_of(size_t callee, const Sites& sites) const {
    Both<uint64_t> inclusive{};
    Both<uint64_t> calls{};
    for (size_t side = 0; side < sites.size(); side++) {
      for (const SavedCall* call : sites[side]) {
        inclusive[side] += call->inclusive.at(whole_.event);
        calls[side] += call->calls;
      }
    }
    return {.change = change_of(pairs_.names[callee], inclusive), .calls = change_of({}, calls)};
  }

  bool is_called_by_its_callees(size_t function) const {
    std::vector<bool> is_seen(functions_.size());
    for (std::vector<size_t> pending{function}; !pending.empty();) {
      const size_t caller = pending.back();
      pending.pop_back();
      for (const auto& [callee, sites] : functions_[caller].callees) {
        if (callee == function && caller != function) return true;
        if (callee != function && !is_seen[callee]) pending.push_back(callee);
        is_seen[callee] = true;
      }
    }
    return false;
  }

  // A region has no count of a function's own code. The calls give it, unless they hold some of that code.
  std::optional<Change> own_code_of(size_t id) const {
    if (id == root()) return {};
    if (!own_.empty()) return change_of({}, {own_[id].before.count, own_[id].after.count});
    const Function& function = functions_[id];
    if (function.inclusive[0] < function.in_callees[0] || function.inclusive[1] < function.in_callees[1] ||
        is_called_by_its_callees(id))
      return {};
    return change_of(
        {}, {function.inclusive[0] - function.in_callees[0], function.inclusive[1] - function.in_callees[1]});
  }

  // The largest first.
  std::vector<Branch> branches_of(size_t id, long double size) {
    std::vector<Branch> branches;
    if (std::exchange(functions_[id].is_followed, true)) return branches;
    for (const auto& [callee, sites] : functions_[id].callees)
      branches.push_back({step_of(callee, sites), callee});
    if (const auto own = own_code_of(id)) branches.push_back({{.change = *own}});
    const auto size_of = [](const Branch& branch) { return branch.step.change.size(); };
    std::erase_if(branches, [&](const Branch& branch) {
      return size_of(branch) < kSmallestShare * std::max(size, whole_.size());
    });
    std::ranges::stable_sort(branches, std::greater(), size_of);
    branches.resize(std::min(branches.size(), kMaxCallees));
    for (auto& [step, callee] : branches) {
      if (id == root()) continue;
      step.caller = pairs_.names[id].name;
      if (!callee) continue;
      const SavedCall& site = changed_site(functions_[id].callees.at(*callee), step.change.growth() > 0);
      step.file = site.file;
      step.line = site.line;
    }
    return branches;
  }

  static bool is_explained_by_calls(const Step& step) {
    if (step.caller.empty()) return false;
    if (step.change.before.count == 0 || step.change.after.count == 0) return step.calls.size() != 0;
    return step.calls.before.count != 0 && step.calls.share() / step.change.share() >= kExplainedByCalls;
  }

  static void drop_start_up(std::vector<Step>& chain) {
    const auto main = std::ranges::find(chain, "main", [](const Step& step) { return step.change.name; });
    if (main == chain.end()) return;
    main->line = 0;
    chain.erase(chain.begin(), main);
  }

  void add(Branch branch, size_t depth) {
    std::vector<Step> chain;
    std::vector<Branch> below;
    for (;; branch = below.front()) {
      chain.push_back(branch.step);
      below.clear();
      if (branch.callee && !is_explained_by_calls(branch.step))
        below = branches_of(*branch.callee, branch.step.change.size());
      if (below.size() != 1 || !below.front().callee) break;
    }
    if (depth == 0) drop_start_up(chain);
    chain.back().is_cause = below.empty();
    const size_t folded = chain.size() - std::min(chain.size(), kCallersShown + 1);
    chain[folded].folded = folded;
    for (size_t index = folded; index < chain.size(); index++) {
      chain[index].depth = depth++;
      steps_.push_back(std::move(chain[index]));
    }
    for (const Branch& next : below) {
      if (steps_.size() < kMaxSteps) add(next, depth);
    }
  }

  const Change& whole_;
  const FunctionPairs& pairs_;
  const std::vector<Change>& own_;
  // By pair, and then what calls the outermost functions.
  std::vector<Function> functions_;
  std::vector<Step> steps_;
};

}  // namespace

std::vector<Step> attribute(const Change& whole, const FunctionPairs& pairs,
                            Both<const std::vector<SavedCall>*> calls, const std::vector<Change>& own) {
  return Attributor(whole, pairs, calls, own).steps();
}

}  // namespace skidless::compare
