#include <algorithm>
#include <numeric>
#include <tuple>

#include "frontend/profile/formats.h"
#include "frontend/profile/naming.h"

namespace skidless::profile {
namespace {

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
    const auto caller =
        arc.site != kRoot ? std::optional(index_of[profile.function_at(arc.site)]) : std::nullopt;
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
    if (arc.site != kRoot) is_listed[profile.function_at(arc.site)] = true;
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
}

}  // namespace skidless::profile
