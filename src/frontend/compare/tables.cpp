// A comparison for people: the same tables, as plain text or as Markdown.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "frontend/compare/comparison.h"
#include "frontend/report/numbers.h"

namespace skidless::compare {
namespace {

using report::with_commas;

constexpr size_t kMaxFunctions = 15;

struct Row {
  std::array<std::string, 4> numbers;
  std::string name;  // the user's text, or an event's
  std::string detail;
  bool is_past_threshold = false;
};

struct Table {
  std::string title;
  std::string subject;
  std::vector<Row> rows;
  size_t more = 0;
};

const std::array<std::string, 4> kNumberTitles{"Old", "New", "Change", "%"};

std::string percent_of(const Change& change, std::string_view sign) {
  if (change.before == 0) return change.after == 0 ? "0%" : "new";
  const double percent = 100 * static_cast<double>(change.size()) / static_cast<double>(change.before);
  if (change.size() == 0) return "0%";
  return percent < 0.001 ? "<0.001%" : fmt::format("{}{:.3f}%", sign, percent);
}

Row row_of(const Change& change, const std::string& name, const std::string& detail) {
  std::string_view sign = change.after > change.before ? "+" : "-";
  if (change.size() == 0) sign = "";
  return {{with_commas(change.before), with_commas(change.after),
           fmt::format("{}{}", sign, with_commas(change.size())), percent_of(change, sign)},
          printable(name),
          printable(detail),
          change.is_past_threshold};
}

std::vector<Table> tables_of(const Comparison& comparison) {
  std::vector<Table> tables{{"Totals", "Event"}, {"Regions", "Region"}};
  for (const Change& change : comparison.totals)
    tables[0].rows.push_back(
        row_of(change, change.event, comparison.modelled.contains(change.event) ? "modelled" : ""));
  for (const Change& change : comparison.regions)
    tables[1].rows.push_back(row_of(change, change.name, change.event));
  for (const Change& total : comparison.totals) {
    // Only the letters of an event's name come from the file into a title.
    std::string event = total.event;
    std::erase_if(event, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; });
    Table& table = tables.emplace_back(Table{fmt::format("Functions, by {}", event), "Function"});
    for (const Change& change : comparison.functions) {
      if (change.event != total.event) continue;
      table.rows.size() < kMaxFunctions ? table.rows.push_back(row_of(change, change.name, change.object))
                                        : void(table.more++);
    }
  }
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

std::string verdict_of(const Comparison& comparison) {
  return fmt::format("{} the threshold of {}", comparison.is_past_threshold() ? "Past" : "Within",
                     comparison.threshold.text());
}

std::string text_of(const Table& table) {
  std::array<size_t, 4> widths{};
  std::vector<Row> rows{{kNumberTitles, table.subject}};
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); column++)
      widths[column] = std::max(widths[column], row.numbers[column].size());
  }
  std::string text = fmt::format("{}:\n", table.title);
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); column++)
      text += fmt::format("  {:>{}}", row.numbers[column], widths[column]);
    text += fmt::format("  {}{}{}\n", row.name, row.detail.empty() ? "" : fmt::format(" ({})", row.detail),
                        row.is_past_threshold ? "  <- past the threshold" : "");
  }
  return text + (table.more != 0 ? fmt::format("  and {} more\n\n", with_commas(table.more)) : "\n");
}

// In a code span nothing is markup, a link or a mention. A table still splits at a bar.
std::string code_span(std::string_view text, bool is_in_table) {
  std::string fence = "`";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  std::string inside;
  for (size_t at = 0; at < text.size(); at++) {
    if (is_in_table && text.substr(at, 2) == "\\|") {
      inside += "\\x5c";
    } else {
      inside += is_in_table && text[at] == '|' ? "\\|" : text.substr(at, 1);
    }
  }
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || text.empty() ? " " : "", inside);
}

std::string markdown_of(const Table& table) {
  std::string text = fmt::format("#### {}\n\n| {} |", table.title, table.subject);
  for (const std::string& title : kNumberTitles) text += fmt::format(" {} |", title);
  text += "\n|---|--:|--:|--:|--:|\n";
  for (const Row& row : table.rows) {
    text += fmt::format("| {}{} |", code_span(row.name, true),
                        row.detail.empty() ? "" : fmt::format(" ({})", code_span(row.detail, true)));
    for (const std::string& number : row.numbers)
      text += fmt::format(" {0}{1}{0} |", row.is_past_threshold ? "**" : "", number);
    text += '\n';
  }
  return text + (table.more != 0 ? fmt::format("\nAnd {} more.\n\n", with_commas(table.more)) : "\n");
}

}  // namespace

std::string as_text(const Comparison& comparison) {
  std::string text;
  for (const Table& table : tables_of(comparison)) text += text_of(table);
  return text + verdict_of(comparison) + ".\n";
}

std::string as_markdown(const Comparison& comparison) {
  std::string text = fmt::format("### {}\n\n", verdict_of(comparison));
  for (const std::string& warning : comparison.warnings)
    text += fmt::format("> Warning: {}\n\n", code_span(printable(warning), false));
  for (const Table& table : tables_of(comparison)) text += markdown_of(table);
  return text;
}

}  // namespace skidless::compare
