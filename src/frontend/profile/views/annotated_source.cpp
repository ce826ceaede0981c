// The user's hot lines, each with what it has called.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "frontend/profile/views/columns.h"
#include "frontend/profile/views/short_names.h"
#include "frontend/profile/walk.h"
#include "frontend/report/numbers.h"

namespace skidless::profile {
namespace {

constexpr double kLeastShareOfSource = 0.01;
constexpr uint32_t kLinesOfContext = 2;

struct CallsOfLine {
  uint64_t inclusive = 0;
  uint64_t calls = 0;
  size_t open = 0;  // on the stack that is being walked
};

struct LineCounts {
  uint64_t self = 0;
  std::map<FunctionId, CallsOfLine> callees;

  uint64_t largest() const {
    uint64_t count = self;
    for (const auto& [callee, calls] : callees) count = std::max(count, calls.inclusive);
    return count;
  }
};

using FileLines = std::map<uint32_t, LineCounts>;

class LineCounter {
 public:
  explicit LineCounter(const Selection& selection) : selection_(selection), profile_(selection.profile) {}

  std::map<FileId, FileLines> count() {
    std::vector<std::vector<NodeId>> children(profile_.tree.nodes().size());
    for (NodeId id = kRoot + 1; id < children.size(); id++)
      children[profile_.tree.nodes()[id].parent].push_back(id);
    walk(
        [&](NodeId id) -> auto& { return children[id]; }, [&](NodeId id) { enter(id); },
        [&](NodeId id) { leave(id); });
    if (profile_.arcs != nullptr) add_arcs();
    return std::move(files_);
  }

 private:
  struct Level {
    LineCounts* line;   // null unless it is the user's
    CallsOfLine* call;  // that led here from such a line
    uint64_t counted_before;
  };

  LineCounts* line_of(const Frame& frame) {
    return selection_.is_own[frame.function] && frame.line != 0 ? &files_[frame.file][frame.line] : nullptr;
  }

  void enter(NodeId id) {
    for (const Frame& frame : profile_.names.frames_of(id)) {
      LineCounts* caller = stack_.back().line;
      CallsOfLine* call = caller != nullptr && !profile_.exact ? &caller->callees[frame.function] : nullptr;
      if (call != nullptr) call->open++;
      stack_.push_back({line_of(frame), call, counted_});
    }
    const uint64_t count = profile_.tree.count(id, selection_.event);
    counted_ += count;
    if (stack_.back().line != nullptr) stack_.back().line->self += count;
  }

  // A recursive call is already in the outermost one's total.
  void leave(NodeId id) {
    for (size_t left = profile_.names.frames_of(id).size(); left != 0; left--, stack_.pop_back()) {
      const Level& level = stack_.back();
      if (level.call != nullptr && --level.call->open == 0)
        level.call->inclusive += counted_ - level.counted_before;
    }
  }

  void add_arcs() {
    for (const auto& arc : *profile_.arcs) {
      LineCounts* line =
          arc.first.site != kRoot ? line_of(profile_.names.frames_of(arc.first.site).back()) : nullptr;
      if (line == nullptr) continue;
      CallsOfLine& calls = line->callees[profile_.function_at(arc.first.callee)];
      calls.calls += arc.second.calls;
      calls.inclusive += profile_.counts_of(arc).inclusive[profile_.events[selection_.event].named.event];
    }
  }

  const Selection& selection_;
  const Profile& profile_;
  std::map<FileId, FileLines> files_;
  std::vector<Level> stack_{Level{}};
  uint64_t counted_ = 0;
};

// By their numbers. Empty if the file cannot be read.
std::vector<std::string> read_source(const std::string& path) {
  constexpr size_t kTabStop = 8;
  std::vector<std::string> lines;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with('\r')) line.pop_back();
    for (size_t at = 0; (at = line.find('\t', at)) != std::string::npos;)
      line.replace(at, 1, kTabStop - at % kTabStop, ' ');
    lines.resize(std::max<size_t>(lines.size(), 1));
    lines.push_back(printable(line));
  }
  return lines;
}

std::set<uint64_t> hot_lines_in_context(const FileLines& lines, uint64_t least, size_t end_of_file) {
  std::set<uint64_t> shown;
  for (const auto& [number, counts] : lines) {
    if (counts.largest() < least) continue;
    shown.insert(number);
    for (uint64_t near = number - std::min(number - 1, kLinesOfContext);
         near <= uint64_t{number} + kLinesOfContext && near < end_of_file; near++)
      shown.insert(near);
  }
  return shown;
}

std::string annotated_file(const Selection& selection, const std::string& path, const FileLines& lines,
                           uint64_t least) {
  const std::vector<std::string> source = read_source(path);
  const size_t width = selection.options.width.value_or(SIZE_MAX);
  const size_t count_width = selection.profile.exact ? report::with_commas(selection.whole).size() + 2 : 0;
  const auto numbers = [&](uint64_t count) {
    return fmt::format(" {:>7}{:>{}}", count != 0 ? selection.share(count) : "",
                       count != 0 && selection.profile.exact ? report::with_commas(count) : "", count_width);
  };
  const std::set<uint64_t> shown = hot_lines_in_context(lines, least, source.size());
  std::string text = fmt::format("\n {}{}\n\n", printable(path), source.empty() ? " (cannot be read)" : "");
  const LineCounts none;
  for (const uint64_t number : shown) {
    if (number != *shown.begin() && !shown.contains(number - 1)) text += numbers(0) + "    ...\n";
    const auto found = lines.find(static_cast<uint32_t>(number));
    const LineCounts& counts = found != lines.end() ? found->second : none;
    std::string row = cut_at_end(fmt::format("{} {:>6}  {}", numbers(counts.self), number,
                                             number < source.size() ? source[number] : ""),
                                 width);
    text += row.erase(row.find_last_not_of(' ') + 1) + "\n";
    std::vector<std::pair<FunctionId, CallsOfLine>> callees(counts.callees.begin(), counts.callees.end());
    std::ranges::stable_sort(callees, {}, [](const auto& callee) { return ~callee.second.inclusive; });
    for (const auto& [callee, calls] : callees) {
      if (calls.inclusive < least) break;
      const std::string start =
          numbers(calls.inclusive) + "      => " +
          (selection.profile.exact ? fmt::format("{} x ", report::with_commas(calls.calls)) : "");
      text += start +
              name_within(selection.profile.names.functions[callee],
                          std::max(width, 2 * start.size()) - start.size()) +
              "\n";
    }
  }
  return text;
}

}  // namespace

std::string annotated_source(const Selection& selection) {
  const std::map<FileId, FileLines> files = LineCounter(selection).count();
  std::vector<std::pair<uint64_t, FileId>> by_count;
  for (const auto& [file, lines] : files) {
    for (const auto& [number, counts] : lines) by_count.emplace_back(counts.largest(), file);
  }
  std::ranges::sort(by_count, std::greater());
  std::erase_if(by_count, [least = selection.least(kLeastShareOfSource)](const auto& line) {
    return line.first < least;
  });
  by_count.resize(std::min(by_count.size(), selection.options.rows.value_or(SIZE_MAX)));
  if (by_count.empty())
    return "\n No line of yours has enough to show. Build with -g, or say what is yours with --own.\n";
  std::string text;
  std::set<FileId> done;
  for (const auto& [count, file] : by_count) {
    if (done.insert(file).second)
      text += annotated_file(selection, selection.profile.names.files[file], files.at(file),
                             by_count.back().first);
  }
  return text;
}

}  // namespace skidless::profile
