#include <fmt/core.h>

#include <algorithm>

#include "frontend/report/numbers.h"
#include "frontend/report/stat_formats.h"

namespace skidless::report {
namespace {

std::string count_line(std::string_view count, const counts::NamedEvent& event) {
  const std::string name = printable(event.spelling);
  if (!counts::info(event.event).modelled) return fmt::format("{:>18}      {}\n", count, name);
  return fmt::format("{:>18}      {:<24} # a model, not a measurement\n", count, name);
}

std::string totals(const StatReport& report) {
  const counts::Counts total = report.total();
  std::string text;
  for (const counts::NamedEvent& event : report.events) {
    text += count_line(report.threads.empty() ? kNotCounted : with_commas(total[event.event]), event);
  }
  return text + "\n";
}

std::string breakdown_table(std::string_view title, const std::vector<Task>& tasks,
                            const StatReport& report) {
  if (tasks.empty()) return "";
  std::string text = fmt::format(" {}:\n\n", title);
  for (const Task& task : tasks) {
    const std::string label = fmt::format("{}-{}", printable(task.name), task.tid);
    for (const counts::NamedEvent& event : report.events) {
      text += fmt::format("{:>24} {}", label, count_line(with_commas(task.counts[event.event]), event));
    }
  }
  return text + "\n";
}

std::string regions(const StatReport& report) {
  std::string text;
  for (const run_shm::RegionCounts& region : report.regions) {
    text += fmt::format(" Region '{}', {} time{}:\n\n", printable(region.name), with_commas(region.entries),
                        region.entries == 1 ? "" : "s");
    for (const counts::NamedEvent& event : report.events)
      text += count_line(with_commas(region.counts[event.event]), event);
    text += "\n";
  }
  return text;
}

std::string functions(std::span<const FunctionCounts> all, const StatReport& report) {
  constexpr size_t kMaxShown = 30;
  const auto width_of = [](const counts::NamedEvent& event) {
    return std::max<size_t>(counts::info(event.event).name.size() + 2, 18);
  };
  std::string text = " By function:\n\n";
  for (const counts::NamedEvent& event : report.events)
    text += fmt::format("{:>{}}", counts::info(event.event).name, width_of(event));
  text += "\n";
  for (const FunctionCounts& function : all.first(std::min(all.size(), kMaxShown))) {
    for (const counts::NamedEvent& event : report.events)
      text += fmt::format("{:>{}}", with_commas(function.counts[event.event]), width_of(event));
    text += fmt::format("      {}\n", printable(function.name));
  }
  if (all.size() > kMaxShown)
    text += fmt::format("\n and {} more, which --json lists\n", with_commas(all.size() - kMaxShown));
  return text + "\n";
}

std::string time_line(std::chrono::nanoseconds time, std::string_view what) {
  return fmt::format("{:>18} seconds {}\n", in_seconds(time), what);
}

}  // namespace

std::string interval_table(const Interval& interval, const StatReport& report) {
  std::string text;
  for (const counts::NamedEvent& event : report.events)
    text += fmt::format("{:>16} {}", in_seconds(interval.end),
                        count_line(with_commas(interval.counts[event.event]), event));
  return text;
}

std::string stat_table(const StatReport& report) {
  std::string text = fmt::format("\n Performance counter stats for '{}':\n\n", report.printable_command());
  text += totals(report) + regions(report);
  if (report.functions) text += functions(*report.functions, report);
  if (report.per_process) text += breakdown_table("By process", report.processes(), report);
  if (report.per_thread) text += breakdown_table("By thread", report.threads, report);
  text += time_line(report.times.elapsed, "time elapsed") + "\n";
  text += time_line(report.times.user, "user");
  text += time_line(report.times.system, "sys") + "\n";
  return text + remarks(report);
}

}  // namespace skidless::report
