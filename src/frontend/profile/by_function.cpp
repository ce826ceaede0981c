#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "frontend/profile/formats.h"
#include "frontend/profile/naming.h"
#include "frontend/profile/walk.h"

namespace skidless::profile {
namespace {

// More stacks would make the file large, and show in no flame graph.
constexpr size_t kMaxStacks = 10'000;

// In the order of the profile's functions.
std::vector<report::FunctionCounts> counts_by_function(const Profile& profile) {
  std::vector<report::FunctionCounts> functions;
  functions.reserve(profile.names.functions.size());
  for (const Function& function : profile.names.functions)
    functions.push_back({function.name, function.object});
  for (NodeId node = kRoot + 1; node < profile.tree.nodes().size(); node++) {
    counts::Counts& counts = functions[profile.function_at(node)].counts;
    for (size_t event = 0; event < profile.events.size(); event++)
      counts[profile.events[event].named.event] += profile.tree.count(node, event);
  }
  for (const auto& [id, total] : inclusive_counts(profile)) {
    functions[id].inclusive = total.inclusive;
    functions[id].calls = total.calls;
  }
  return functions;
}

// Debug information is read for the sites alone. A call in inlined code gets the line that it was inlined at.
void add_calls(const Profile& profile, const Modules& modules, const run_shm::RegionTable& regions,
               std::span<const size_t> index_of, report::StatReport& report) {
  CallTree sites(0);
  const auto site_of = [&](const Arc& arc) {
    const CallTree::Node& node = profile.tree.nodes()[arc.site];
    return arc.site != kRoot ? sites.child(kRoot, {node.module, node.offset}) : kRoot;
  };
  for (const auto& [arc, counts] : *profile.arcs) site_of(arc);
  const Names lines = name_addresses(sites, modules, Detail::Lines);

  using Key = std::tuple<std::string, std::optional<size_t>, size_t, std::string_view, uint32_t>;
  std::map<Key, ArcCounts> merged;
  for (const auto& entry : *profile.arcs) {
    const Arc& arc = entry.first;
    const Frame at = arc.site != kRoot ? lines.frames_of(site_of(arc)).front() : Frame{};
    const auto caller = arc.site != kRoot && arc.caller != kRoot
                            ? std::optional(index_of[profile.function_at(arc.caller)])
                            : std::nullopt;
    std::vector<std::string> scopes{""};
    for (const uint32_t region : arc.regions) scopes.push_back(regions.name_of(region));
    for (const std::string& scope : scopes)
      merged[{scope, caller, index_of[profile.function_at(arc.callee)], lines.files[at.file], at.line}] +=
          profile.counts_of(entry);
  }
  report.calls.try_emplace("");
  for (const auto& [key, counts] : merged) {
    const auto& [scope, caller, callee, file, line] = key;
    if (counts.calls != 0 || counts.inclusive != counts::Counts{})
      report.calls[scope].push_back(
          {caller, callee, std::string(file), line, counts.calls, counts.inclusive});
  }
}

// Adds up all threads. Its modules are the report's functions.
CallTree inclusive_stacks(const Profile& profile, const std::vector<report::FunctionCounts>& functions) {
  std::map<std::pair<std::string_view, std::string_view>, ModuleId> index_of;
  for (ModuleId index = 0; index < functions.size(); index++)
    index_of.try_emplace({functions[index].name, functions[index].object}, index);
  CallTree merged(profile.events.size());
  std::vector<NodeId> merged_into(profile.tree.nodes().size(), kRoot);
  for (NodeId id = kRoot + 1; id < merged_into.size(); id++) {
    const Function& function = profile.names.functions[profile.function_at(id)];
    const auto found = index_of.find({function.name, function.object});
    NodeId& node = merged_into[id] = merged_into[profile.tree.nodes()[id].parent];
    if (function.kind == Function::Kind::Code && found != index_of.end())
      node = merged.child(node, {found->second});
    for (size_t event = 0; event < profile.events.size(); event++)
      merged.count(node, event) += profile.tree.count(id, event);
  }
  for (auto id = static_cast<NodeId>(merged.nodes().size() - 1); id != kRoot; id--) {
    for (size_t event = 0; event < profile.events.size(); event++)
      merged.count(merged.nodes()[id].parent, event) += merged.count(id, event);
  }
  return merged;
}

// Their order does not depend on which thread's counts came first.
std::vector<report::Stack> largest_stacks(const Profile& profile,
                                          const std::vector<report::FunctionCounts>& functions) {
  const CallTree tree = inclusive_stacks(profile, functions);
  std::vector<uint64_t> sizes(std::max(tree.nodes().size(), kMaxStacks + 1));
  for (NodeId id = kRoot + 1; id < tree.nodes().size(); id++) sizes[id] = tree.count(id, 0);
  std::ranges::nth_element(sizes, sizes.begin() + kMaxStacks, std::greater());
  std::vector<std::vector<NodeId>> children(tree.nodes().size());
  for (NodeId id = kRoot + 1; id < tree.nodes().size(); id++) {
    if (tree.count(id, 0) > sizes[kMaxStacks]) children[tree.nodes()[id].parent].push_back(id);
  }
  for (std::vector<NodeId>& some : children)
    std::ranges::sort(some, {}, [&](NodeId id) { return tree.nodes()[id].module; });

  std::vector<report::Stack> stacks;
  std::optional<size_t> parent;
  walk(
      [&](NodeId id) -> auto& { return children[id]; },
      [&](NodeId id) {
        stacks.push_back({std::exchange(parent, stacks.size()), tree.nodes()[id].module});
        for (size_t event = 0; event < profile.events.size(); event++)
          stacks.back().inclusive[profile.events[event].named.event] = tree.count(id, event);
      },
      [&](NodeId /*id*/) { parent = stacks[parent.value_or(0)].parent; });
  return stacks;
}

}  // namespace

std::map<FunctionId, ArcCounts> inclusive_counts(const Profile& profile) {
  std::map<FunctionId, ArcCounts> totals;
  if (profile.arcs == nullptr) return totals;
  for (const auto& arc : *profile.arcs)
    totals[profile.function_at(arc.first.callee)] += profile.counts_of(arc);
  return totals;
}

void add_functions(const Profile& profile, const Modules& modules, const run_shm::RegionTable& regions,
                   report::StatReport& report) {
  std::vector<report::FunctionCounts> functions = counts_by_function(profile);
  std::vector<bool> is_listed(functions.size());
  for (FunctionId id = 0; id < functions.size(); id++)
    is_listed[id] = functions[id].counts != counts::Counts{};
  const Arcs none;
  for (const auto& [arc, counts] : profile.arcs != nullptr ? *profile.arcs : none) {
    is_listed[profile.function_at(arc.callee)] = true;
    if (arc.caller != kRoot) is_listed[profile.function_at(arc.caller)] = true;
  }
  std::vector<FunctionId> order(functions.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](FunctionId id) { return !is_listed[id]; });
  std::ranges::sort(order, {}, [&, first = profile.events[0].named.event](FunctionId id) {
    return std::tuple(~functions[id].counts[first], std::string_view(functions[id].name),
                      std::string_view(functions[id].object));
  });
  std::vector<size_t> index_of(functions.size());
  report.functions.emplace();
  for (const FunctionId id : order) {
    index_of[id] = report.functions->size();
    report.functions->push_back(std::move(functions[id]));
  }
  if (profile.arcs != nullptr) add_calls(profile, modules, regions, index_of, report);
  if (profile.by_stack) report.stacks = largest_stacks(*profile.by_stack, *report.functions);
}

}  // namespace skidless::profile
