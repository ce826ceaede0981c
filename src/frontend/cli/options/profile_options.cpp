#include "frontend/cli/options/profile_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/number.h"
#include "base/units.h"

namespace skidless::cli {
namespace {

using counts::Event;
using samples::CallGraph;

constexpr uint32_t kDefaultStackCopy = 8192;
constexpr uint32_t kLargestStackCopy = 65528;

// About as many samples of each, in a typical program.
uint64_t default_period(Event event) {
  switch (event) {
    case Event::Instructions: return 1'000'000;
    case Event::Cycles:
    case Event::EstimatedCycles: return 1'500'000;
    case Event::Calls:
    case Event::IndirectBranches:
    case Event::Returns: return 20'000;
    case Event::Syscalls: return 1;
    default: return counts::is_simulated(event) ? 2'000 : 200'000;
  }
}

std::optional<uint64_t> positive_number(std::string_view text, uint64_t max) {
  const auto number = parse_number<uint64_t>(text);
  return number && *number != 0 && *number <= max ? number : std::nullopt;
}

// Whether a list has a group with perf's modifier S. The lists have been parsed.
Result<bool> reads_group(std::span<const std::string> lists) {
  for (const std::string_view list : lists) {
    for (size_t end = list.find('}'); end != std::string_view::npos; end = list.find('}', end + 1)) {
      const size_t next = list.find(',', end);
      if (list.substr(end, next - end).find_first_of("Ss") == std::string_view::npos) continue;
      if (lists.size() == 1 && next == std::string_view::npos &&
          list.rfind('{') == list.find_first_not_of(" \t"))
        return true;
      return Error{.what = fmt::format("cannot sample '{}'", list),
                   .cause = "a group with :S cannot have other events beside it",
                   .remedy = "put all of the events in the group"};
    }
  }
  return false;
}

Result<> read_call_graph(std::string_view text, samples::Settings& settings) {
  constexpr std::string_view kSizedDwarf = "dwarf,";
  const auto size = text.starts_with(kSizedDwarf)
                        ? positive_number(text.substr(kSizedDwarf.size()), kLargestStackCopy)
                        : std::nullopt;
  if (text == "dwarf" || size) {
    settings.call_graph = CallGraph::Dwarf;
    settings.stack_copy_size =
        static_cast<uint32_t>(align_up(size.value_or(kDefaultStackCopy), sizeof(uint64_t)));
  } else if (text == "lbr") {
    settings.call_graph = CallGraph::Calls;
  } else if (text == "fp") {
    settings.call_graph = CallGraph::FramePointers;
  } else if (text != "none") {
    return Error{
        .what = fmt::format("cannot record stacks by '{}'", text),
        .cause = "that is no method of --call-graph",
        .remedy = fmt::format("use lbr, fp, dwarf, none, or dwarf,BYTES with at most {}", kLargestStackCopy)};
  }
  return {};
}

profile::ProfileRequest request_for(std::vector<counts::NamedEvent> events) {
  profile::ProfileRequest request{std::move(events)};
  for (const counts::NamedEvent& named : request.events)
    request.settings.event_array[request.settings.event_count++].event = named.event;
  return request;
}

}  // namespace

Result<profile::ProfileRequest> request_exact_counts(std::vector<counts::NamedEvent> events,
                                                     std::string_view option) {
  if (std::ranges::count(events, Event::TakenBranches, &counts::NamedEvent::event) != 0) {
    return Error{.what = fmt::format("cannot count taken-branches with {}", option),
                 .cause = "it knows how often each instruction ran, but not which way a branch went",
                 .remedy = "sample them, with `skidless profile -e taken-branches`"};
  }
  if (const auto named = std::ranges::find_if(events, counts::is_floating_point, &counts::NamedEvent::event);
      named != events.end()) {
    return Error{.what = fmt::format("cannot count {} with {}", named->spelling, option),
                 .cause = "the floating-point events are not kept for each instruction",
                 .remedy = fmt::format("sample it, with `skidless profile -e {}`", named->spelling)};
  }
  profile::ProfileRequest request = request_for(std::move(events));
  request.settings.exact = true;
  request.settings.counts_calls = true;
  return request;
}

std::vector<Option> ProfileOptions::options() {
  return {{"-e,--event", "EVENTS",
           "Events to sample (default: instructions), or cpu-clock; '{a,b}:S' samples a and reads both",
           &event_lists_},
          {"-c,--count", "PERIOD",
           "Sample exactly every PERIOD events (default: a period that varies, repeatably)", &period_},
          {"--call-graph", "lbr|fp|dwarf|none",
           "How to find stacks (default: lbr); dwarf,BYTES sets the size of the copy", &call_graph_},
          {"-g", "", "Accepted as in perf: stacks are on by default", &default_call_graph_},
          {"-b,--branch-any", "", "Add the last 32 taken branches to each sample", &branches_},
          {"--exact", "", "Count every function's and line's events, and every call, instead of sampling",
           &exact_},
          {"--debug-dir", "DIR", "Look for separate debug files here, as well as in /usr/lib/debug",
           &debug_directories_}};
}

Result<profile::ProfileRequest> ProfileOptions::request_events() const {
  auto events = counts::parse_event_lists(event_lists_.empty() ? std::vector<std::string>{"instructions"}
                                                               : event_lists_);
  if (!events) return events.error();
  if (const auto usable = check_exact(); !usable) return usable.error();
  return exact_ ? request_exact_counts(std::move(*events), "--exact") : request_samples(std::move(*events));
}

Result<profile::ProfileRequest> ProfileOptions::request_time() const {
  constexpr uint64_t kMillisecond = 1'000'000;
  const std::string method = call_graph_.value_or("lbr");
  if (exact_ || branches_ || (method != "lbr" && method != "none")) {
    return Error{
        .what = fmt::format("cannot sample {} with --exact, -b or another --call-graph than lbr or none",
                            event_lists_[0]),
        .cause = "a timer cannot stop a thread on the very instruction",
        .remedy = "leave those out, or use -e estimated-cycles"};
  }
  auto request = request_samples({{Event::Instructions, event_lists_[0]}});
  if (!request) return request;
  const uint64_t period = std::exchange(request->settings.event_array[0].period, 0);
  request->settings.time_period = period_ ? period : kMillisecond;
  return request;
}

Result<profile::ProfileRequest> ProfileOptions::request() const {
  const bool is_by_time =
      event_lists_.size() == 1 && (event_lists_[0] == profile::kCpuClock || event_lists_[0] == "task-clock");
  auto request = is_by_time ? request_time() : request_events();
  auto directories = debug_directories();
  if (request && !directories) return directories.error();
  if (!request) return request;
  request->debug_directories = std::move(*directories);
  request->settings.counts_calls &= call_graph_ != "none";
  return request;
}

Result<> ProfileOptions::check_exact() const {
  if (!exact_ || !(period_ || branches_ || call_graph_.value_or("none") != "none")) return {};
  return Error{.what = "cannot use --exact with -c, -b or a method of --call-graph",
               .cause = "those say how to take samples, and --exact takes none",
               .remedy = "leave --exact out, or the others"};
}

Result<std::vector<std::string>> ProfileOptions::debug_directories() const {
  std::vector<std::string> directories;
  for (const std::string& given : debug_directories_) {
    std::error_code error;
    directories.push_back(std::filesystem::canonical(given, error));
    // elfutils takes a list like PATH.
    const bool is_usable = std::filesystem::is_directory(directories.back(), error) &&
                           directories.back().find(':') == std::string::npos;
    if (!is_usable) {
      return Error{.what = fmt::format("cannot look for debug files in '{}'", given),
                   .cause = "it is no directory, or has a colon in its path",
                   .remedy = "name the directory that holds them, or their .build-id directory"};
    }
  }
  return directories;
}

Result<profile::ProfileRequest> ProfileOptions::request_samples(
    std::vector<counts::NamedEvent> events) const {
  profile::ProfileRequest request = request_for(std::move(events));
  samples::Settings& settings = request.settings;
  const auto period = period_ ? positive_number(*period_, INT64_MAX / 2) : std::nullopt;
  if (period_ && !period) {
    return Error{.what = fmt::format("cannot sample every '{}' events", *period_),
                 .cause = "a period is a whole number from 1 to 2^62 - 1",
                 .remedy = "write it like -c 100000"};
  }
  const auto group = reads_group(event_lists_);
  if (!group) return group.error();
  if (const auto read = read_call_graph(call_graph_.value_or("lbr"), settings); !read) return read.error();
  settings.reads_group = *group;
  settings.varies_periods = !period;
  settings.last_branches = branches_;
  for (samples::SampledEvent& sampled :
       std::span(settings.event_array).first(*group ? 1 : settings.event_count))
    sampled.period = period.value_or(default_period(sampled.event));
  return request;
}

}  // namespace skidless::cli
