#include "frontend/profile/callgrind.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/profile/formats.h"
#include "frontend/profile/walk.h"

namespace skidless::profile {
namespace {

std::string name_in_file(const std::string& name) {
  return name.find_first_not_of(' ') == std::string::npos ? "???" : printable(name);
}

// Gives a name in full once, and by number after that. A name that starts like a number is safe so.
class Abbreviations {
 public:
  explicit Abbreviations(bool is_on) : is_on_(is_on) {}

  std::string operator()(const std::string& name) {
    if (!is_on_) return name_in_file(name);
    const auto [entry, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    return is_new ? fmt::format("({}) {}", entry->second, name_in_file(name))
                  : fmt::format("({})", entry->second);
  }

 private:
  bool is_on_;
  std::map<std::string, size_t> numbers_;
};

}  // namespace

CallgrindWriter::CallgrindWriter(const Profile& profile, CallgrindStyle style)
    : profile_(profile),
      style_(std::move(style)),
      children_(profile.tree.nodes().size()),
      open_calls_(profile.names.functions.size()) {
  for (NodeId id = kRoot + 1; id < children_.size(); id++)
    children_[profile.tree.nodes()[id].parent].push_back(id);
  select(children_[kRoot]);
}

void CallgrindWriter::select(std::vector<NodeId> threads) {
  children_[kRoot] = std::move(threads);
  below_.assign(1, {});
  costs_.clear();
  walk(
      [&](NodeId id) -> auto& { return children_[id]; }, [&](NodeId id) { enter(id); },
      [&](NodeId id) { leave(id); });
  if (profile_.arcs == nullptr) return;
  for (const NodeId thread : children_[kRoot]) add_arcs(thread);
}

CallgrindWriter::Entry CallgrindWriter::entry_of(NodeId id) const {
  const std::span<const Frame> frames = profile_.names.frames_of(id);
  return {frames.front().function, frames.back().file, style_.has_lines ? frames.back().line : 0,
          style_.address_of ? style_.address_of(id) : 0};
}

void CallgrindWriter::enter(NodeId id) {
  counts::Counts& own = below_.emplace_back();
  for (size_t event = 0; event < profile_.events.size(); event++)
    own[profile_.events[event].named.event] = profile_.tree.count(id, event);
  if (own != counts::Counts{}) costs_[entry_of(id)].inclusive += own;
  open_calls_[profile_.function_at(id)]++;
}

// Readers add up the calls of a function to get its inclusive cost, so a recursive one is left out.
void CallgrindWriter::leave(NodeId id) {
  const counts::Counts inclusive = below_.back();
  below_.pop_back();
  below_.back() += inclusive;
  const FunctionId function = profile_.function_at(id);
  const NodeId parent = profile_.tree.nodes()[id].parent;
  if (--open_calls_[function] != 0 || parent == kRoot) return;
  Entry call = entry_of(parent);
  call.callee = function;
  if (profile_.names.functions[call.function].kind != Function::Kind::Thread)
    costs_[call].inclusive += inclusive;
}

void CallgrindWriter::add_arcs(NodeId thread) {
  const Arcs& arcs = *profile_.arcs;
  for (auto arc = arcs.lower_bound({thread, kRoot, kRoot}); arc != arcs.end() && arc->first.thread == thread;
       ++arc) {
    if (arc->first.site == kRoot) continue;
    Entry call = entry_of(arc->first.site);
    const Entry callee = entry_of(arc->first.callee);
    call.callee = callee.function;
    call.callee_address = callee.address;
    costs_[call] += profile_.counts_of(*arc);
  }
}

std::string CallgrindWriter::position(uint64_t address, uint32_t line) const {
  if (!style_.address_of) return fmt::format("{}", line);
  return style_.has_lines ? fmt::format("{:#x} {}", address, line) : fmt::format("{:#x}", address);
}

std::string CallgrindWriter::numbers_of(const counts::Counts& cost) const {
  std::string text;
  for (const ProfiledEvent& event : profile_.events) text += fmt::format(" {}", cost[event.named.event]);
  return text;
}

std::string CallgrindWriter::callgrind() const {
  const Names& names = profile_.names;
  Abbreviations object(style_.compresses_names);
  Abbreviations file(style_.compresses_names);
  Abbreviations function(style_.compresses_names);
  std::string text =
      fmt::format("positions:{}{}\nevents: {}\nsummary:{}\n", style_.address_of ? " instr" : "",
                  style_.has_lines || !style_.address_of ? " line" : "", fmt::join(style_.event_names, " "),
                  numbers_of(total()));
  Entry at{kNoCallee};
  for (const auto& [entry, cost] : costs_) {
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
      // Readers take a line behind `calls=0` for the caller's own.
      text += fmt::format("cob={}\ncfi={}\ncfn={}\ncalls={} {}\n", object(callee.object),
                          file(names.files[callee.file]), function(callee.name),
                          std::max<uint64_t>(cost.calls, 1),
                          position(entry.callee_address, style_.has_lines ? callee.line : 0));
    }
    text += fmt::format("{}{}\n", position(entry.address, entry.line), numbers_of(cost.inclusive));
  }
  return text + fmt::format("\ntotals:{}\n", numbers_of(total()));
}

std::string CallgrindWriter::cachegrind() const {
  std::string text = fmt::format("events: {}\n", fmt::join(style_.event_names, " "));
  Entry at{kNoCallee};
  for (const auto& [entry, cost] : costs_) {
    if (entry.callee != kNoCallee) continue;
    if (entry.function != at.function || entry.file != at.file) {
      text += fmt::format("fl={}\nfn={}\n", name_in_file(profile_.names.files[entry.file]),
                          name_in_file(profile_.names.functions[entry.function].name));
    }
    at = entry;
    text += fmt::format("{}{}\n", entry.line, numbers_of(cost.inclusive));
  }
  return text + fmt::format("summary:{}\n", numbers_of(total()));
}

std::string callgrind(const Profile& profile) {
  std::string text =
      fmt::format("# callgrind format\nversion: 1\ncreator: skidless\ncmd: {}\n", profile.command);
  text += fmt::format("desc: Method: {}{}\n", profile.exact ? "exact counts" : "samples",
                      profile.exact ? "" : "; the numbers of calls are not known");
  CallgrindStyle style;
  for (const ProfiledEvent& event : profile.events) {
    const counts::EventInfo& info = counts::info(event.named.event);
    if (info.modelled) text += fmt::format("desc: Model: {} is a model, not a measurement\n", info.name);
    // An event's name is letters and digits.
    std::ranges::remove_copy(event.name(), std::back_inserter(style.event_names.emplace_back()), '-');
  }
  return text + CallgrindWriter(profile, std::move(style)).callgrind();
}

}  // namespace skidless::profile
