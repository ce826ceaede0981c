#include "common/counts/event_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <optional>

namespace skidless::counts {
namespace {

// Modifiers that cannot change an exact user-mode count: user, precise, pinned, exclusive, group
// read, weak group, host, guest, non-idle. Letter case is ignored, so perf's "h" reads as "H".
constexpr std::string_view kHarmlessModifiers = "updeswhgi";

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); j++) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

struct Match {
  Event event = Event::Instructions;
  size_t distance = SIZE_MAX;
};

Match nearest_event(std::string_view name) {
  const std::string wanted = lower_case(name.substr(0, 64));
  Match best;
  const auto consider = [&](Event event, std::string_view spelling) {
    if (spelling.empty()) return;
    const std::string known = lower_case(spelling);
    size_t distance = edit_distance(wanted, known);
    if (!wanted.empty() && known.starts_with(wanted)) distance = std::min<size_t>(distance, 1);
    if (distance < best.distance) best = {event, distance};
  };
  for (const EventInfo& known : all_events()) {
    consider(known.event, known.name);
    for (const std::string_view alias : known.aliases) consider(known.event, alias);
  }
  return best;
}

std::optional<Error> check_modifiers(std::string_view modifiers, std::string_view spelling) {
  for (const char modifier : lower_case(modifiers)) {
    if (kHarmlessModifiers.find(modifier) != std::string_view::npos) continue;
    return Error{.what = fmt::format("cannot count '{}'", spelling),
                 .cause = modifier == 'k' ? "skidless counts user mode only"
                                          : fmt::format("'{}' is not an event modifier", modifier),
                 .remedy = "use ':u' or no modifier"};
  }
  return std::nullopt;
}

constexpr std::string_view kAskPerf = "count it with `perf stat`";
constexpr std::string_view kSeeList = "choose one that `skidless list` shows";

std::optional<Error> lacking_event(std::string_view spelling) {
  const std::string name = lower_case(spelling);
  const auto lack = [&](std::string_view cause, std::string_view remedy) {
    return Error{.what = fmt::format("cannot count '{}'", spelling),
                 .cause = fmt::format("it is an event of perf's that skidless lacks: {}", cause),
                 .remedy = std::string(remedy)};
  };
  const auto starts_as = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
  };
  const std::string_view bare = std::string_view(name).substr(0, name.find(':'));
  if (starts_as({"cpu-clock", "task-clock", "duration_time", "user_time", "system_time"}))
    return lack("it is a time, and no count",
                "`stat` prints the times anyway, and `skidless profile -e cpu-clock` samples by time, with "
                "no other event");
  if (bare == "cs" || starts_as({"page-faults", "faults", "minor-faults", "major-faults", "alignment-faults",
                                 "emulation-faults", "context-switches", "cgroup-switches", "cpu-migrations",
                                 "migrations", "bpf-output", "dummy", "mem:"}))
    return lack("only the kernel sees it", kAskPerf);
  if (starts_as(
          {"bus-cycles", "ref-cycles", "stalled-cycles-", "idle-cycles-", "topdown-", "slots", "node-"}) ||
      name.find("-prefetch") != std::string::npos || name.find("-speculative-") != std::string::npos)
    return lack("no model has that part of a CPU", kSeeList);
  if (bare.find_first_of("/.") != std::string_view::npos ||
      (bare.size() > 1 && bare[0] == 'r' &&
       bare.find_first_not_of("0123456789abcdef", 1) == std::string_view::npos))
    return lack("it belongs to one kind of hardware",
                "choose one that `skidless list` shows, or try it with `skidless run -- perf stat`");
  if (name.find_first_not_of(std::string(kHarmlessModifiers) + "k:", bare.size()) != std::string::npos)
    return lack("it is a tracepoint, which only the kernel sees", kAskPerf);
  return std::nullopt;
}

Result<Event> parse_event(std::string_view spelling) {
  if (const Match whole = nearest_event(spelling); whole.distance == 0) return whole.event;
  const size_t colon = spelling.rfind(':');
  const std::string_view name = spelling.substr(0, colon);
  const Match match = nearest_event(name);
  if (match.distance != 0) {
    if (auto error = lacking_event(spelling)) return *error;
    const bool is_near = match.distance <= name.size() / 3 + 1;
    return Error{.what = fmt::format("unknown event '{}'", spelling),
                 .cause = "skidless counts only the events that `skidless list` shows",
                 .remedy = is_near ? fmt::format("did you mean '{}'?", info(match.event).name)
                                   : std::string(kSeeList)};
  }
  if (auto error = check_modifiers(spelling.substr(colon + 1), spelling)) return *error;
  return match.event;
}

Error malformed(std::string_view list, std::string cause) {
  return {.what = fmt::format("cannot read the event list '{}'", list),
          .cause = std::move(cause),
          .remedy = "write it like instructions,branches or '{instructions,branches}:u'"};
}

// Splits at commas. All events are counted at once, so a group means no more than its members.
Result<std::vector<std::string_view>> split_list(std::string_view list) {
  std::vector<std::string_view> names;
  bool in_group = false;
  for (size_t start = 0; start <= list.size();) {
    const size_t comma = std::min(list.find(',', start), list.size());
    std::string_view name = trimmed(list.substr(start, comma - start));
    start = comma + 1;
    if (name.starts_with('{') && !in_group) {
      in_group = true;
      name = trimmed(name.substr(1));
    }
    if (const size_t brace = name.find('}'); brace != std::string_view::npos && in_group) {
      const std::string_view rest = trimmed(name.substr(brace + 1));
      if (!rest.empty() && rest[0] != ':') return malformed(list, "only modifiers may follow a group");
      if (auto error = check_modifiers(rest.substr(rest.empty() ? 0 : 1), list)) return *error;
      in_group = false;
      name = trimmed(name.substr(0, brace));
    }
    if (name.find_first_of("{}") != std::string_view::npos) return malformed(list, "its braces do not pair");
    if (name.empty()) return malformed(list, "an event name is missing");
    names.push_back(name);
  }
  if (in_group) return malformed(list, "a group is not closed");
  return names;
}

}  // namespace

Result<std::vector<NamedEvent>> parse_event_lists(std::span<const std::string> lists) {
  std::vector<NamedEvent> events;
  EventSet seen;
  for (const std::string& list : lists) {
    const auto names = split_list(list);
    if (!names) return names.error();
    for (const std::string_view name : *names) {
      const auto event = parse_event(name);
      if (!event) return event.error();
      if (!seen.has(*event)) events.push_back({*event, std::string(name)});
      seen.add(*event);
    }
  }
  return events;
}

}  // namespace skidless::counts
