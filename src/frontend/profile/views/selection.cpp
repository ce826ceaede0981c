// Narrows a profile down to what a view is to show.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontend/profile/views/short_names.h"
#include "frontend/profile/views/views.h"
#include "frontend/report/numbers.h"

namespace skidless::profile {
namespace {

std::string heading(const Profile& profile, const ProfiledEvent& event) {
  const std::string counted =
      event.is_time
          ? fmt::format("{:.3f} seconds of CPU time under skidless", static_cast<double>(event.total) / 1e9)
          : fmt::format("{} {}{}", report::with_commas(event.total), printable(event.named.spelling),
                        counts::info(event.named.event).modelled ? " (a model, not a measurement)" : "");
  if (profile.exact) return fmt::format(" {}, each one counted\n", counted);
  return fmt::format(" {}, in {} sample{}\n", counted, report::with_commas(event.samples),
                     event.samples == 1 ? "" : "s");
}

// A frame has the line of its call, so what is below it needs only to be left out.
void hide_frames(Names& names, const std::vector<bool>& is_own, Hidden hidden) {
  uint32_t kept = 0;
  uint32_t next = 0;
  for (uint32_t& end : names.frames_end) {
    for (; next < end; next++) {
      const Frame frame = names.frames[next];
      const Function::Kind kind = names.functions[frame.function].kind;
      const bool stays =
          hidden == Hidden::AllLibraries ? kind == Function::Kind::Thread : kind != Function::Kind::Inlined;
      if (stays || is_own[frame.function]) names.frames[kept++] = frame;
    }
    end = kept;
  }
  names.frames.resize(kept);
}

// Keeps the counts of the stacks that have one of these functions, and the calls from there.
void keep_matches(const Profile& profile, const std::vector<bool>& matches, CallTree& tree, Arcs& arcs) {
  std::vector<bool> is_kept(tree.nodes().size());
  for (NodeId id = kRoot + 1; id < is_kept.size(); id++) {
    is_kept[id] = is_kept[tree.nodes()[id].parent] ||
                  std::ranges::any_of(profile.names.frames_of(id),
                                      [&](const Frame& frame) { return matches[frame.function]; });
    for (size_t event = 0; event < profile.events.size() && !is_kept[id]; event++) tree.count(id, event) = 0;
  }
  std::erase_if(arcs, [&](const auto& arc) { return !is_kept[arc.first.site]; });
}

std::string show_events(const Profile& whole, const Profile& part, View view, const ViewOptions& options,
                        const std::vector<bool>& is_own, const std::vector<bool>& matches) {
  std::string text;
  for (size_t event = 0; event < whole.events.size(); event++) {
    if (options.event.value_or(event) != event) continue;
    uint64_t sum = 0;
    for (NodeId id = kRoot; id < whole.tree.nodes().size(); id++) sum += whole.tree.count(id, event);
    text += heading(whole, whole.events[event]);
    if (sum != 0) text += view.text_of({part, options, event, sum, is_own, matches});
    text += "\n";
  }
  return text;
}

std::string show_selected(const Profile& profile, View view, const ViewOptions& options) {
  const std::vector<bool> is_own = find_own_functions(profile.names, options.ownership);
  const Hidden hidden =
      view.needs == View::Needs::Lines && (profile.exact || options.hidden == Hidden::Nothing)
          ? Hidden::InlinedLibraries
          : options.hidden;
  if (!options.filter && hidden == Hidden::Nothing)
    return show_events(profile, profile, view, options, is_own, {});

  CallTree tree = profile.tree;
  Arcs arcs = profile.arcs != nullptr ? *profile.arcs : Arcs{};
  std::vector<bool> matches;
  if (options.filter) {
    for (const Function& function : profile.names.functions)
      matches.push_back(function.kind != Function::Kind::Thread &&
                        function.name.find(*options.filter) != std::string::npos);
    keep_matches(profile, matches, tree, arcs);
  }
  Profile part{profile.command,
               profile.events,
               profile.exact,
               profile.has_stacks,
               tree,
               profile.names,
               profile.arcs != nullptr ? &arcs : nullptr,
               profile.by_stack};
  if (hidden != Hidden::Nothing) hide_frames(part.names, is_own, hidden);
  return show_events(profile, part, view, options, is_own, matches);
}

}  // namespace

uint64_t Selection::least(double usual_share) const {
  const double share = options.least_share.value_or(options.rows ? 0 : usual_share);
  return std::max<uint64_t>(static_cast<uint64_t>(std::ceil(share * static_cast<double>(whole))), 1);
}

std::string Selection::share(uint64_t count) const {
  return fmt::format("{:.2f}%", 100.0 * static_cast<double>(count) / static_cast<double>(whole));
}

std::string show(const Profile& profile, View view, const ViewOptions& options) {
  const bool needs_stacks =
      view.needs == View::Needs::Stacks ||
      (view.needs == View::Needs::Either && (options.filter || options.hidden == Hidden::AllLibraries));
  constexpr size_t kAroundCommand = std::string_view(" Profile of '':").size();
  return fmt::format("\n Profile of '{}':\n\n",
                     cut_at_end(profile.command, options.width.value_or(SIZE_MAX) - kAroundCommand)) +
         show_selected(needs_stacks && profile.by_stack ? *profile.by_stack : profile, view, options);
}

}  // namespace skidless::profile
