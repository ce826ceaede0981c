// As in callgrind's own files, inlined code belongs to the function that holds it, with the lines that it
// came from.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "frontend/profile/formats.h"
#include "frontend/profile/walk.h"

namespace skidless::profile {
namespace {

constexpr FunctionId kNoCallee = UINT32_MAX;

// A line's own cost, or that of its calls of one function.
struct Entry {
  FunctionId function;
  FileId file;
  uint32_t line;
  FunctionId callee = kNoCallee;

  auto operator<=>(const Entry&) const = default;
};

using Costs = std::map<Entry, counts::Counts>;

class CostFinder {
 public:
  explicit CostFinder(const Profile& profile)
      : profile_(profile),
        children_(profile.tree.nodes().size()),
        open_calls_(profile.names.functions.size()) {
    for (NodeId id = kRoot + 1; id < children_.size(); id++)
      children_[profile.tree.nodes()[id].parent].push_back(id);
  }

  Costs find() {
    walk(
        [&](NodeId id) -> auto& { return children_[id]; }, [&](NodeId id) { enter(id); },
        [&](NodeId id) { leave(id); });
    return std::move(costs_);
  }
  const counts::Counts& total() const { return below_.front(); }

 private:
  Entry entry_of(NodeId id) const {
    const std::span<const Frame> frames = profile_.names.frames_of(id);
    return {frames.front().function, frames.back().file, frames.back().line};
  }

  void enter(NodeId id) {
    counts::Counts& own = below_.emplace_back();
    for (size_t event = 0; event < profile_.events.size(); event++)
      own[profile_.events[event].named.event] = profile_.tree.count(id, event);
    if (own != counts::Counts{}) costs_[entry_of(id)] += own;
    open_calls_[entry_of(id).function]++;
  }

  // Readers add up the calls of a function to get its inclusive cost, so a recursive one is left out.
  void leave(NodeId id) {
    const counts::Counts inclusive = below_.back();
    below_.pop_back();
    below_.back() += inclusive;
    const FunctionId function = entry_of(id).function;
    const NodeId parent = profile_.tree.nodes()[id].parent;
    if (--open_calls_[function] != 0 || parent == kRoot) return;
    Entry call = entry_of(parent);
    call.callee = function;
    if (profile_.names.functions[call.function].kind != Function::Kind::Thread) costs_[call] += inclusive;
  }

  const Profile& profile_;
  std::vector<std::vector<NodeId>> children_;
  std::vector<size_t> open_calls_;
  std::vector<counts::Counts> below_{1};
  Costs costs_;
};

// Gives a name in full once, and by number after that. A name that starts like a number is safe so.
class Abbreviations {
 public:
  std::string operator()(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    if (!is_new) return fmt::format("({})", entry->second);
    return fmt::format("({}) {}", entry->second,
                       name.find_first_not_of(' ') == std::string::npos ? "???" : printable(name));
  }

 private:
  std::map<std::string, size_t> numbers_;
};

std::string numbers_of(const Profile& profile, const counts::Counts& cost) {
  std::string text;
  for (const ProfiledEvent& event : profile.events) text += fmt::format(" {}", cost[event.named.event]);
  return text;
}

std::string header(const Profile& profile, const counts::Counts& total) {
  std::string text =
      fmt::format("# callgrind format\nversion: 1\ncreator: skidless\ncmd: {}\n", profile.command);
  text += profile.exact ? "desc: Method: exact counts\n"
                        : "desc: Method: samples; the numbers of calls are not known\n";
  std::string names;
  for (const ProfiledEvent& event : profile.events) {
    const counts::EventInfo& info = counts::info(event.named.event);
    if (info.modelled) text += fmt::format("desc: Model: {} is a model, not a measurement\n", info.name);
    // An event's name is letters and digits.
    names += ' ';
    std::ranges::remove_copy(info.name, std::back_inserter(names), '-');
  }
  return text + fmt::format("positions: line\nevents:{}\nsummary:{}\n", names, numbers_of(profile, total));
}

}  // namespace

std::string callgrind(const Profile& profile) {
  CostFinder finder(profile);
  const Costs costs = finder.find();
  const Names& names = profile.names;
  Abbreviations object;
  Abbreviations file;
  Abbreviations function;
  std::string text = header(profile, finder.total());
  Entry at{kNoCallee};
  for (const auto& [entry, cost] : costs) {
    const Function& holder = names.functions[entry.function];
    if (entry.function != at.function) {
      text += fmt::format("\nob={}\nfl={}\nfn={}\n", object(holder.object), file(names.files[holder.file]),
                          function(holder.name));
      at.file = holder.file;
    }
    if (entry.file != at.file)
      text += fmt::format("{}={}\n", entry.file == holder.file ? "fe" : "fi", file(names.files[entry.file]));
    at = entry;
    if (entry.callee != kNoCallee) {
      const Function& callee = names.functions[entry.callee];
      text += fmt::format("cob={}\ncfi={}\ncfn={}\ncalls=1 {}\n", object(callee.object),
                          file(names.files[callee.file]), function(callee.name), callee.line);
    }
    text += fmt::format("{}{}\n", entry.line, numbers_of(profile, cost));
  }
  return text + fmt::format("\ntotals:{}\n", numbers_of(profile, finder.total()));
}

}  // namespace skidless::profile
