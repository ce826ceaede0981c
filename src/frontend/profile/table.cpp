#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "frontend/profile/formats.h"
#include "frontend/profile/function_tree.h"
#include "frontend/report/numbers.h"

namespace skidless::profile {
namespace {

using report::with_commas;

constexpr size_t kRowsBySelf = 20;
constexpr size_t kRowsByTotal = 10;

struct Row {
  const Function* function = nullptr;
  uint64_t self = 0;
  uint64_t total = 0;
  uint64_t calls = 0;
  size_t open_calls = 0;
};

std::vector<Row> all_rows(const Profile& profile, const FunctionTree& tree, size_t event) {
  std::vector<Row> rows(profile.names.functions.size());
  tree.walk(
      [&](const FunctionTree::Node& node) {
        Row& row = rows[node.function];
        row.function = &profile.names.functions[node.function];
        row.self += node.self;
        // A recursive call is already in the outermost one's total.
        if (row.open_calls++ == 0) row.total += node.total;
      },
      [&](const FunctionTree::Node& node) { rows[node.function].open_calls--; });
  for (const auto& [id, exact] : inclusive_counts(profile)) {
    rows[id].function = &profile.names.functions[id];
    // A function that runs on into the next one ends up in that one's.
    rows[id].total = std::max(rows[id].total, exact.inclusive[profile.events[event].named.event]);
    rows[id].calls = exact.calls;
  }
  std::erase_if(
      rows, [](const Row& row) { return row.total == 0 || row.function->kind == Function::Kind::Thread; });
  return rows;
}

// Those that do the most themselves, and then the callers that matter most.
void keep_hottest(std::vector<Row>& rows, bool has_stacks) {
  const auto by_self = [](const Row& row) {
    return std::tuple(~row.self, ~row.total, std::string_view(row.function->name));
  };
  const auto by_total = [](const Row& row) {
    return std::pair(~row.total, std::string_view(row.function->name));
  };
  std::ranges::sort(rows, {}, by_self);
  const auto busy = static_cast<size_t>(std::ranges::find(rows, 0U, &Row::self) - rows.begin());
  const size_t first = std::min(busy, kRowsBySelf);
  std::ranges::sort(std::span(rows).subspan(first), {}, by_total);
  rows.resize(std::min(rows.size(), has_stacks ? kRowsBySelf + kRowsByTotal : std::max(first, kRowsBySelf)));
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string place_of(const Function& function, const Names& names) {
  if (function.file == kNoFile) return printable(base_name(function.object));
  return fmt::format("{}:{}", printable(base_name(names.files[function.file])), function.line);
}

std::string heading(const Profile& profile, const ProfiledEvent& event) {
  const std::string counted =
      fmt::format("{} {}{}", with_commas(event.total), printable(event.named.spelling),
                  counts::info(event.named.event).modelled ? " (a model, not a measurement)" : "");
  if (profile.exact) return fmt::format(" {}, each one counted\n", counted);
  return fmt::format(" {}, in {} sample{}\n", counted, with_commas(event.samples),
                     event.samples == 1 ? "" : "s");
}

std::string rows_of(const Profile& profile, size_t event) {
  const FunctionTree tree(profile, event);
  std::vector<Row> rows = all_rows(profile, tree, event);
  if (rows.empty()) return "";
  keep_hottest(rows, profile.has_stacks);
  constexpr size_t kWidestAligned = 48;
  size_t width = 0;
  std::vector<std::string> names;
  for (const Row& row : rows) {
    names.push_back(printable(row.function->name) +
                    (row.function->kind == Function::Kind::Inlined ? " (inlined)" : ""));
    width = std::clamp(names.back().size(), width, kWidestAligned);
  }
  const auto share = [&](uint64_t count) {
    return fmt::format("{:.2f}%", 100.0 * static_cast<double>(count) / static_cast<double>(tree.total()));
  };
  const auto line = [&](std::string_view self, std::string_view total, std::string_view count,
                        std::string_view name, std::string_view place) {
    std::string text =
        fmt::format(" {:>8}{:>{}} {:>16}  {:<{}}  {}", self, profile.has_stacks ? total : "",
                    profile.has_stacks ? 10 : 0, count, name, std::max<size_t>(width, 8), place);
    return text.erase(text.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text = "\n" + line("Self", "Inclusive", "Self count", "Function", "Source");
  for (size_t i = 0; i < rows.size(); i++) {
    text += line(share(rows[i].self), share(rows[i].total), with_commas(rows[i].self), names[i],
                 place_of(*rows[i].function, profile.names));
  }
  return text;
}

}  // namespace

std::string table(const Profile& profile) {
  std::string text = fmt::format("\n Profile of '{}':\n\n", profile.command);
  for (size_t event = 0; event < profile.events.size(); event++)
    text += heading(profile, profile.events[event]) + rows_of(profile, event) + "\n";
  return text;
}

}  // namespace skidless::profile
