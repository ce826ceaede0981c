// A comparison for people: the same tables, as plain text or as Markdown.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "frontend/compare/comparison.h"
#include "frontend/profile/views/short_names.h"
#include "frontend/report/numbers.h"

namespace skidless::compare {
namespace {

using report::with_commas;

constexpr size_t kMaxFunctions = 15;
constexpr size_t kMaxFunctionsBesideCauses = 5;
constexpr size_t kMaxStepsShown = 20;
constexpr size_t kNameWidth = 56;

struct Row {
  std::array<std::string, 4> numbers;
  std::string name;  // the user's text, or an event's
  std::string detail;
  bool is_past_threshold = false;
  size_t depth = 0;
};

struct Table {
  std::string title;
  std::string subject;
  std::string region;  // the user's text, after the title
  std::vector<Row> rows;
  size_t more = 0;
  size_t unchanged = 0;

  void add(Row row, size_t limit) { rows.size() < limit ? rows.push_back(std::move(row)) : void(more++); }
  std::string rest() const {
    if (more == 0 && unchanged == 0) return "";
    return more != 0 ? with_commas(more) + " more" : with_commas(unchanged) + " unchanged";
  }
};

const std::array<std::string, 4> kNumberTitles{"Old", "New", "Change", "%"};

std::string number_of(long double value, bool is_mean) {
  if (!is_mean) return with_commas(static_cast<uint64_t>(value));
  const std::string digits = fmt::format("{:.2f}", value);
  return with_commas(std::stoull(digits)) + digits.substr(digits.find('.'));
}

std::string percent_of(const Change& change, std::string_view sign) {
  if (change.size() == 0) return "0%";
  if (change.before.count == 0) return "new";
  const long double percent = 100 * std::abs(change.share());
  return percent < 0.001 ? "<0.001%" : fmt::format("{}{:.3f}%", sign, percent);
}

Row row_of(const Change& change, const std::string& name, const std::string& detail) {
  std::string_view sign = change.growth() > 0 ? "+" : "-";
  if (change.size() == 0) sign = "";
  const auto number = [&](long double value) { return number_of(value, change.is_mean()); };
  return {{number(change.before.value()), number(change.after.value()),
           fmt::format("{}{}", sign, number(change.size())), percent_of(change, sign)},
          printable(name),
          printable(detail),
          change.is_past_threshold};
}

// Only the letters of an event's name come from the file into a title.
std::string letters_of(std::string event) {
  std::erase_if(event, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; });
  return event;
}

template <typename ToRow>
Table judged_table(Table table, const std::vector<Change>& changes, ToRow to_row) {
  for (const Change& change : changes)
    change.size() != 0 ? table.rows.push_back(to_row(change)) : void(table.unchanged++);
  if (table.rows.empty() && !changes.empty()) {
    table.rows.push_back(to_row(changes.front()));
    table.unchanged--;
  }
  return table;
}

std::string short_name(const std::string& name) { return profile::shortened(name, kNameWidth); }

std::string site_of(const Step& step) {
  return step.line != 0 ? fmt::format("{}:{}", base_name(step.file), step.line) : "";
}

std::string calls_of(const Step& step) {
  const Change& calls = step.calls;
  if (calls.size() == 0) return "";
  return fmt::format("{} -> {} calls", number_of(calls.before.value(), calls.is_mean()),
                     number_of(calls.after.value(), calls.is_mean()));
}

std::string joined(std::vector<std::string> parts) {
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, ", "));
}

Table attribution_table(const Attribution& attribution) {
  const Change& whole = attribution.whole;
  Table table{fmt::format("Inclusive {}{}{}", letters_of(whole.event),
                          whole.is_mean() ? " for each entry" : "", whole.name.empty() ? "" : " in"),
              "Function, and where it is called", printable(whole.name)};
  for (const Step& step : attribution.steps) {
    const std::string folded = step.folded != 0 ? fmt::format("below {} more", step.folded) : "";
    Row row = row_of(step.change, step.change.name.empty() ? "[own code]" : short_name(step.change.name),
                     joined({site_of(step), calls_of(step), folded}));
    row.depth = step.depth;
    table.add(row, kMaxStepsShown);
  }
  return table;
}

void add_function_tables(const Comparison& comparison, std::vector<Table>& tables) {
  const bool has_causes = !comparison.attributions.empty();
  for (const Change& total : comparison.totals) {
    const auto is_told = [&](const Attribution& attribution) {
      return attribution.is_telling && attribution.whole.event == total.event;
    };
    if (has_causes && std::ranges::none_of(comparison.attributions, is_told)) continue;
    Table& table =
        tables.emplace_back(Table{fmt::format("Functions, by {}", letters_of(total.event)), "Function"});
    for (const Change& change : comparison.functions) {
      if (change.event == total.event)
        table.add(row_of(change, short_name(change.name), change.object),
                  has_causes ? kMaxFunctionsBesideCauses : kMaxFunctions);
    }
  }
}

// If some are past the threshold, only those. A region's tree says more than the whole run's.
std::vector<const Attribution*> attributions_to_show(const Comparison& comparison) {
  std::vector<const Attribution*> shown;
  for (const Attribution& attribution : comparison.attributions) {
    if (attribution.is_telling && attribution.whole.is_past_threshold == comparison.is_past_threshold())
      shown.push_back(&attribution);
  }
  const auto explains = [](const Attribution* region, const Change& total) {
    const Change& change = region->whole;
    return !change.name.empty() && change.event == total.event && !change.is_mean() &&
           change.growth() / total.growth() >= 0.95;
  };
  std::erase_if(shown, [all = shown, explains](const Attribution* whole) {
    return whole->whole.name.empty() && std::ranges::any_of(all, [&](const Attribution* region) {
             return explains(region, whole->whole);
           });
  });
  return shown;
}

std::vector<Table> tables_of(const Comparison& comparison) {
  std::vector<Table> tables{
      judged_table({"Totals", "Event"}, comparison.totals,
                   [&](const Change& change) {
                     return row_of(change, change.event,
                                   comparison.modelled.contains(change.event) ? "modelled" : "");
                   }),
      judged_table({"Regions", "Region"}, comparison.regions,
                   [](const Change& change) {
                     return row_of(
                         change, change.name,
                         change.is_mean()
                             ? fmt::format("{} for each of {} -> {} entries", change.event,
                                           with_commas(change.before.per), with_commas(change.after.per))
                             : change.event);
                   }),
      judged_table({"Benchmarks, in ns for each iteration", "Benchmark"}, comparison.benchmarks,
                   [](const Change& change) { return row_of(change, change.name, ""); })};
  for (const Attribution* attribution : attributions_to_show(comparison))
    tables.push_back(attribution_table(*attribution));
  add_function_tables(comparison, tables);
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

std::string verdict_of(const Comparison& comparison) {
  const std::string threshold = fmt::format("the threshold of {}", comparison.threshold.text());
  if (!comparison.obstacles().empty())
    return "The runs cannot be compared" +
           (comparison.is_past_threshold() ? ", and are past " + threshold : "");
  return (comparison.is_past_threshold() ? "Past " : "Within ") + threshold;
}

std::string text_of(const Table& table) {
  std::array<size_t, 4> widths{};
  std::vector<Row> rows{{kNumberTitles, table.subject}};
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); column++)
      widths[column] = std::max(widths[column], row.numbers[column].size());
  }
  std::string text =
      fmt::format("{}{}:\n", table.title, table.region.empty() ? "" : " '" + table.region + "'");
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); column++)
      text += fmt::format("  {:>{}}", row.numbers[column], widths[column]);
    text += fmt::format("  {:{}}{}{}{}\n", "", 2 * row.depth, row.name,
                        row.detail.empty() ? "" : fmt::format(" ({})", row.detail),
                        row.is_past_threshold ? "  <- past the threshold" : "");
  }
  return text + (table.rest().empty() ? "\n" : fmt::format("  and {}\n\n", table.rest()));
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
  std::string text =
      fmt::format("#### {}{}\n\n| {} |", table.title,
                  table.region.empty() ? "" : " " + code_span(table.region, false), table.subject);
  for (const std::string& title : kNumberTitles) text += fmt::format(" {} |", title);
  text += "\n|---|--:|--:|--:|--:|\n";
  for (const Row& row : table.rows) {
    text += "| ";
    for (size_t level = 0; level < row.depth; level++) text += "&emsp;";
    text += fmt::format("{}{} |", code_span(row.name, true),
                        row.detail.empty() ? "" : fmt::format(" ({})", code_span(row.detail, true)));
    for (const std::string& number : row.numbers)
      text += fmt::format(" {0}{1}{0} |", row.is_past_threshold ? "**" : "", number);
    text += '\n';
  }
  return text + (table.rest().empty() ? "\n" : fmt::format("\nAnd {}.\n\n", table.rest()));
}

}  // namespace

std::string as_text(const Comparison& comparison) {
  std::string text;
  for (const Table& table : tables_of(comparison)) text += text_of(table);
  const std::vector<std::string> obstacles = comparison.obstacles();
  text += verdict_of(comparison) + (obstacles.empty() ? ".\n" : ":\n");
  for (const std::string& obstacle : obstacles) text += fmt::format("  {}\n", printable(obstacle));
  return text;
}

std::string as_markdown(const Comparison& comparison) {
  std::string text = fmt::format("### {}\n\n", verdict_of(comparison));
  for (const Warning& warning : comparison.warnings)
    text += fmt::format("> Warning: {}\n\n", code_span(printable(warning.text), false));
  for (const Table& table : tables_of(comparison)) text += markdown_of(table);
  return text;
}

}  // namespace skidless::compare
