#include "frontend/profile/views/columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "frontend/profile/views/short_names.h"
#include "frontend/symbols/perf_map.h"

namespace skidless::profile {
namespace {

constexpr size_t kGap = 2;
// A longer name is hard to read, however wide the terminal is.
constexpr size_t kWidestName = 72;
constexpr size_t kNarrowestName = 12;

std::string padded(std::string text, size_t width) {
  return text.append(width - std::min(width, width_of(text)), ' ');
}

// Puts `cell(row)` at the end of each line but the first. Returns the width that this has taken.
size_t add_column(std::vector<std::string>& lines, const std::string& title, const std::vector<TextRow>& rows,
                  auto cell) {
  std::vector<std::string> cells{title};
  for (const TextRow& row : rows) cells.push_back(cell(row));
  const size_t width = width_of(std::ranges::max(cells, {}, width_of)) + kGap;
  for (size_t index = 0; index < lines.size(); index++) lines[index] += padded(cells[index], width);
  return width;
}

}  // namespace

std::string name_within(const Function& function, size_t width) {
  if (function.kind == Function::Kind::Thread)
    return cut_at_end(fmt::format("[thread {}]", printable(function.name)), width);
  const std::string name =
      printable(function.object.empty() ? symbols::JitName::of(function.name).function : function.name);
  constexpr std::string_view kMark = " (inlined)";
  if (function.kind != Function::Kind::Inlined) return shortened(name, width);
  // The mark must not cost a part of the name itself.
  const std::string marked = shortened(name, width - std::min(width, kMark.size()));
  return marked.starts_with("..") ? shortened(name, width) : marked + std::string(kMark);
}

std::string place_of(const Frame& frame, const Names& names) {
  if (frame.file == kNoFile) return printable(base_name(names.functions[frame.function].object));
  const std::string file = printable(base_name(names.files[frame.file]));
  return frame.line != 0 ? fmt::format("{}:{}", file, frame.line) : file;
}

std::string place_of(FunctionId function, const Names& names) {
  return place_of({function, names.functions[function].file, names.functions[function].line}, names);
}

std::string in_columns(const Selection& selection, const std::vector<std::string>& titles,
                       const std::vector<TextRow>& rows) {
  if (rows.empty()) return "";
  const size_t numbers = rows[0].numbers.size();
  std::vector<std::string> lines(rows.size() + 1, " ");
  for (size_t column = 0; column < numbers; column++) {
    size_t width = std::max(titles[column].size(), std::string_view("100.00%").size());
    for (const TextRow& row : rows) width = std::max(width, row.numbers[column].size());
    for (size_t index = 0; index < lines.size(); index++)
      lines[index] +=
          fmt::format("{:>{}}  ", index == 0 ? titles[column] : rows[index - 1].numbers[column], width);
  }

  const bool is_fitted = selection.options.width.has_value();
  const bool has_callees = titles.size() > numbers + 2;
  size_t room =
      is_fitted ? std::max(*selection.options.width, lines[0].size() + 3 * kNarrowestName) - lines[0].size()
                : SIZE_MAX / 2;
  size_t place_width = titles[numbers + 1].size();
  for (const TextRow& row : rows)
    place_width = std::max(place_width, std::min(width_of(row.place), room * 3 / 10));
  room -= place_width + kGap;
  const auto name = [&](FunctionId id, size_t width) {
    return name_within(selection.profile.names.functions[id],
                       is_fitted ? std::min(width, kWidestName) : width);
  };
  const size_t name_width = has_callees ? room * 2 / 5 : room;
  room -= std::min(room, add_column(lines, titles[numbers], rows, [&](const TextRow& row) {
                     const std::string indent = cut_at_start(row.indent, name_width / 2);
                     return indent + name(row.function, name_width - indent.size());
                   }));
  add_column(lines, titles[numbers + 1], rows,
             [&](const TextRow& row) { return cut_at_start(row.place, place_width); });
  if (has_callees)
    add_column(lines, titles.back(), rows,
               [&](const TextRow& row) { return row.callee ? name(*row.callee, room) : ""; });

  std::string text;
  for (std::string& line : lines) text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

}  // namespace skidless::profile
