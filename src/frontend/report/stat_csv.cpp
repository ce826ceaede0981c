#include <fmt/core.h>

#include <map>

#include "frontend/report/numbers.h"
#include "frontend/report/stat_formats.h"

namespace skidless::report {
namespace {

using Fields = std::vector<std::string>;

// A program chooses its own name. It must not become a comment, or a formula in a spreadsheet.
std::string label_of(const Task& task) {
  constexpr std::string_view kSpecialAtStart = "#=+-@ ";
  std::string label = fmt::format("{}-{}", printable(task.name), task.tid);
  if (kSpecialAtStart.find(label[0]) != std::string_view::npos) {
    label.replace(0, 1, fmt::format("\\x{:02x}", label[0]));
  }
  return label;
}

// As RFC 4180 has it.
std::string quoted(const std::string& field, std::string_view separator) {
  if (field.find_first_of(separator) == std::string::npos && field.find('"') == std::string::npos)
    return field;
  std::string text = "\"";
  for (const char c : field) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

std::string rows(const Fields& labels, const counts::Counts& counts, const StatReport& report,
                 std::string_view separator, std::optional<std::chrono::nanoseconds> interval = {}) {
  const std::string run_time =
      std::to_string(interval.value_or(report.times.user + report.times.system).count());
  std::string text;
  for (const auto& [event, spelling] : report.events) {
    const std::string count(!interval && report.threads.empty() ? kNotCounted
                                                                : std::to_string(counts[event]));
    Fields fields = labels;
    // Value, unit, event, run time, share of that time on a counter, metric, the metric's unit.
    fields.insert(fields.end(), {count, "", printable(spelling), run_time, "100.00", "",
                                 counts::info(event).modelled ? "modelled" : ""});
    for (const std::string& field : fields) {
      text += quoted(field, separator);
      text += &field == &fields.back() ? "\n" : separator;
    }
  }
  return text;
}

}  // namespace

std::string interval_csv(const Interval& interval, std::chrono::nanoseconds length, const StatReport& report,
                         std::string_view separator) {
  return rows({in_seconds(interval.end)}, interval.counts, report, separator, length);
}

std::string stat_csv(const StatReport& report, std::string_view separator) {
  std::string text;
  if (report.per_thread) {
    std::map<uint32_t, std::string> process_labels;
    for (const Task& process : report.processes()) process_labels[process.process] = label_of(process);
    for (const Task& thread : report.threads) {
      Fields labels{label_of(thread)};
      if (report.per_process) labels.insert(labels.begin(), process_labels[thread.process]);
      text += rows(labels, thread.counts, report, separator);
    }
  } else if (report.per_process) {
    for (const Task& process : report.processes()) {
      text += rows({label_of(process)}, process.counts, report, separator);
    }
  } else if (report.intervals.empty()) {
    text = rows({}, report.total(), report, separator);
  }
  for (const std::string& caveat : caveats(report)) text += fmt::format("# {}\n", caveat);
  return text;
}

}  // namespace skidless::report
