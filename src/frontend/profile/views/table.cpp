// The first screen: the functions that do the most, the callers that matter, and the user's lines behind
// both.
#include <algorithm>
#include <tuple>

#include "frontend/profile/formats.h"
#include "frontend/profile/function_tree.h"
#include "frontend/profile/views/columns.h"
#include "frontend/report/numbers.h"

namespace skidless::profile {
namespace {

using report::with_commas;

constexpr size_t kRowsBySelf = 12;
constexpr size_t kRowsOfCallers = 6;
constexpr size_t kRowsOfLines = 6;
constexpr double kLeastShareOfRow = 0.001;
constexpr double kLeastShareOfLine = 0.01;
// Below this, the counts leave the names too little room.
constexpr size_t kWidthForCounts = 100;

struct Row {
  FunctionId function = 0;
  uint64_t self = 0;
  uint64_t total = 0;
  uint64_t in_largest_callee = 0;
  uint64_t calls = 0;
};

bool is_nearly(uint64_t part, uint64_t whole) { return part >= whole - whole / 100; }

// By FunctionId.
std::vector<Row> rows_by_stack(const Profile& profile, size_t event) {
  const FunctionTree tree(profile, event);
  std::vector<Row> rows(profile.names.functions.size());
  std::vector<size_t> open_calls(rows.size());
  std::map<std::pair<FunctionId, FunctionId>, uint64_t> in_callee;
  tree.walk(
      [&](const FunctionTree::Node& node) {
        Row& row = rows[node.function];
        row.function = node.function;
        row.self += node.self;
        // A recursive call is already in the outermost one's total.
        if (open_calls[node.function]++ != 0) return;
        row.total += node.total;
        if (node.parent == kRoot) return;
        Row& caller = rows[tree.nodes()[node.parent].function];
        caller.in_largest_callee =
            std::max(caller.in_largest_callee, in_callee[{caller.function, node.function}] += node.total);
      },
      [&](const FunctionTree::Node& node) { open_calls[node.function]--; });
  return rows;
}

auto identity_of(const Function& function, const Names& names) {
  return std::tie(function.kind, function.name, function.object, names.files[function.file], function.line);
}

// The instances of a generic function can have one name, and one can call another. The arcs count that twice.
void count_instances_once(const Profile& profile, size_t event, std::vector<Row>& rows) {
  const Names& names = profile.by_stack->names;
  if (std::ranges::count(names.functions, kDeeperCalls, &Function::name) != 0) return;
  std::map<decltype(identity_of(Function{}, names)), uint64_t> totals;
  for (const Row& row : rows_by_stack(*profile.by_stack, event)) {
    if (row.total != 0) totals.emplace(identity_of(names.functions[row.function], names), row.total);
  }
  for (Row& row : rows) {
    const auto found = totals.find(identity_of(profile.names.functions[row.function], profile.names));
    if (found != totals.end()) row.total = std::min(row.total, std::max(found->second, row.self));
  }
}

void add_exact_calls(const Profile& profile, size_t event, std::vector<Row>& rows) {
  const counts::Event counted = profile.events[event].named.event;
  for (const auto& [id, exact] : inclusive_counts(profile)) {
    rows[id].function = id;
    // A function that runs on into the next one ends up in that one's.
    rows[id].total = std::max(rows[id].total, exact.inclusive[counted]);
    rows[id].calls = exact.calls;
  }
  for (const auto& arc : *profile.arcs) {
    if (arc.first.site == kRoot) continue;
    uint64_t& largest = rows[profile.function_at(arc.first.site)].in_largest_callee;
    largest = std::max(largest, profile.counts_of(arc).inclusive[counted]);
  }
  if (profile.by_stack) count_instances_once(profile, event, rows);
}

// Those that do the most themselves, and then the callers that matter most.
std::vector<Row> hottest(const Selection& selection) {
  const Profile& profile = selection.profile;
  const std::vector<Function>& functions = profile.names.functions;
  std::vector<Row> rows = rows_by_stack(profile, selection.event);
  if (profile.arcs != nullptr) add_exact_calls(profile, selection.event, rows);
  const uint64_t least = selection.least(kLeastShareOfRow);
  std::erase_if(rows, [&](const Row& row) {
    return (functions[row.function].kind == Function::Kind::Thread ? row.self : row.total) < least;
  });
  std::ranges::sort(rows, {}, [&](const Row& row) {
    return std::tuple(~row.self, ~row.total, identity_of(functions[row.function], profile.names));
  });
  const bool has_callers = profile.has_stacks || profile.arcs != nullptr;
  const auto busy = std::ranges::count_if(rows, [&](const Row& row) { return row.self >= least; });
  const size_t limit = selection.options.rows.value_or(kRowsBySelf + kRowsOfCallers);
  const size_t first = std::min<size_t>(busy, has_callers ? limit - limit / 3 : limit);
  std::vector<Row> callers(rows.begin() + static_cast<ptrdiff_t>(first), rows.end());
  rows.resize(first);
  if (!has_callers) return rows;

  const auto is_own = [&](const Row& row) {
    return selection.is_own[row.function] && row.total >= selection.whole / 10;
  };
  const bool has_own = std::ranges::any_of(rows, is_own) || std::ranges::any_of(callers, is_own);
  const uint64_t least_caller = selection.least(kLeastShareOfLine);
  // Start-up frames and wrappers hand all that they have to one callee.
  std::erase_if(callers, [&](const Row& row) {
    const bool hands_on = is_nearly(row.in_largest_callee, row.total);
    const bool is_shared = is_nearly(row.total, selection.whole);
    return row.total < least_caller ||
           (profile.exact && functions[row.function].kind == Function::Kind::Inlined) ||
           (has_own ? !selection.is_own[row.function] || (hands_on && is_shared) : hands_on || is_shared);
  });
  std::ranges::stable_sort(callers, {}, [](const Row& row) { return ~row.total; });
  callers.resize(std::min(callers.size(), selection.options.rows ? limit - first : kRowsOfCallers));
  rows.insert(rows.end(), callers.begin(), callers.end());
  return rows;
}

std::string function_table(const Selection& selection) {
  const Profile& profile = selection.profile;
  const bool has_calls = profile.arcs != nullptr;
  const bool has_totals = profile.has_stacks || has_calls;
  const bool has_counts =
      profile.exact || selection.options.width.value_or(kWidthForCounts) >= kWidthForCounts;
  const auto those_shown = [&](std::string self, std::string total, std::string count, std::string calls) {
    std::vector<std::string> cells{std::move(self)};
    if (has_totals) cells.push_back(std::move(total));
    if (has_counts) cells.push_back(std::move(count));
    if (has_calls) cells.push_back(std::move(calls));
    return cells;
  };
  std::vector<TextRow> rows;
  for (const Row& row : hottest(selection)) {
    // Exact calls are those of whole functions.
    const bool is_blank = has_calls && profile.names.functions[row.function].kind == Function::Kind::Inlined;
    rows.push_back({those_shown(selection.share(row.self), is_blank ? "" : selection.share(row.total),
                                with_commas(row.self), is_blank ? "" : with_commas(row.calls)),
                    row.function, place_of(row.function, profile.names)});
  }
  auto titles = those_shown("Self", "Inclusive",
                            profile.events[selection.event].is_time ? "Self ns" : "Self count", "Calls");
  titles.insert(titles.end(), {"Function", "Source"});
  return in_columns(selection, titles, rows);
}

// The user's innermost line on a stack, and the library function that it has called, if any.
struct OwnLine {
  Frame frame;
  std::optional<FunctionId> callee;

  auto key() const { return std::tie(frame.function, frame.file, frame.line, callee); }
  bool operator<(const OwnLine& other) const { return key() < other.key(); }
};

std::map<OwnLine, uint64_t> counts_by_own_line(const Selection& selection) {
  const Profile& profile = selection.profile;
  const std::vector<CallTree::Node>& nodes = profile.tree.nodes();
  std::vector<std::optional<OwnLine>> line_of(nodes.size());
  std::map<OwnLine, uint64_t> counts;
  for (NodeId id = kRoot + 1; id < nodes.size(); id++) {
    std::optional<OwnLine>& line = line_of[id] = line_of[nodes[id].parent];
    for (const Frame& frame : profile.names.frames_of(id)) {
      if (selection.is_own[frame.function]) {
        line = OwnLine{frame};
      } else if (line && !line->callee && !is_interpreter_loop(profile.names.functions[frame.function])) {
        line->callee = frame.function;
      }
    }
    if (const uint64_t count = profile.tree.count(id, selection.event); line && count != 0)
      counts[*line] += count;
  }
  if (profile.arcs == nullptr) return counts;
  for (const auto& arc : *profile.arcs) {
    const FunctionId callee = profile.function_at(arc.first.callee);
    const std::optional<OwnLine>& line = line_of[arc.first.site];
    if (line && !selection.is_own[callee])
      counts[{line->frame, line->callee.value_or(callee)}] +=
          profile.counts_of(arc).inclusive[profile.events[selection.event].named.event];
  }
  return counts;
}

std::string line_table(const Selection& selection) {
  const std::map<OwnLine, uint64_t> counts = counts_by_own_line(selection);
  std::vector<std::pair<OwnLine, uint64_t>> lines(counts.begin(), counts.end());
  std::erase_if(
      lines, [least = selection.least(kLeastShareOfLine)](const auto& line) { return line.second < least; });
  const Names& names = selection.profile.names;
  std::ranges::stable_sort(lines, {}, [&](const auto& line) {
    return std::tuple(~line.second, std::string_view(names.files[line.first.frame.file]),
                      line.first.frame.line);
  });
  lines.resize(std::min(lines.size(), selection.options.rows.value_or(kRowsOfLines)));
  const auto adds_nothing = [](const auto& line) {
    return line.first.frame.file == kNoFile && !line.first.callee;
  };
  if (std::ranges::all_of(lines, adds_nothing)) return "";
  std::vector<TextRow> rows;
  rows.reserve(lines.size());
  for (const auto& [line, count] : lines)
    rows.push_back(
        {{selection.share(count)}, line.frame.function, place_of(line.frame, names), "", line.callee});
  return "\n" + in_columns(selection, {"Share", "Your code", "Line", "In its call of"}, rows);
}

}  // namespace

std::string table(const Selection& selection) {
  return "\n" + function_table(selection) + line_table(selection);
}

}  // namespace skidless::profile
