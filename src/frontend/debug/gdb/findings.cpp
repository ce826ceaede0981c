// `monitor find KIND LIMIT ARGUMENTS`, for queries.py. Numbers and texts are in hex. It prints one JSON
// object to a line: a finding, or an error. It moves the timeline, so a `goto` must follow.
#include <nlohmann/json.hpp>

#include "frontend/debug/core/inquiries.h"
#include "frontend/debug/gdb/session.h"

namespace skidless::debug {
namespace {

constexpr uint64_t kLargestWatched = 64 * kKiB;
constexpr std::array kFindingNames{"allocation", "release", "output", "read", "write", "update"};

Error bad_question() { return {.what = "cannot read the question", .remedy = "use the command `query`"}; }

}  // namespace

void Session::say_findings(const Findings& findings, uint32_t pid) {
  for (const replay_rpc::Finding& finding : findings) {
    const nlohmann::json line{{"kind", kFindingNames[static_cast<size_t>(finding.kind)]},
                              {"position", finding.position.text()},
                              {"pid", pid},
                              {"thread", finding.tid},
                              {"address", finding.range.start.raw},
                              {"size", finding.range.size()},
                              {"bytes", to_hex(finding.bytes)},
                              {"fd", finding.fd}};
    say(line.dump() + "\n");
  }
}

Result<> Session::say_output_of_all(const std::string& text, size_t limit) {
  for (const ProcessHistory& history : recording_.histories) {
    if (limit == 0) break;
    Timeline timeline(history, recording_.launcher, 0);
    const auto findings = find_output(timeline, text, limit, *this);
    if (!findings) return findings.error();
    say_findings(*findings, history.pid);
    limit -= findings->size();
  }
  return {};
}

Result<Findings> Session::find(std::string_view kind, size_t limit, Arguments words) {
  Timeline& timeline = debugger_.timeline();
  const auto with_positions = [&](Result<Findings> findings) -> Result<Findings> {
    const auto added = findings ? add_positions(timeline, *findings, *this) : Result<>();
    return added ? findings : added.error();
  };
  if (kind == "races") return with_positions(find_races(timeline, limit, *this));
  if (kind == "entry") {
    if (const auto arrival = go_to_entry_point(timeline, *this); !arrival) return arrival.error();
    return Findings{{.position = timeline.here().position}};
  }
  if (kind == "output" || kind == "own-output") {
    const std::string text = words.bytes();
    if (!words.complete() || text.empty()) return bad_question();
    if (kind == "own-output") return find_output(timeline, text, limit, *this);
    const auto said = say_output_of_all(text, limit);
    return said ? Result<Findings>(Findings{}) : said.error();
  }
  const GuestAddr address{words.number()};
  if (kind == "heap" && words.complete())
    return with_positions(find_blocks(timeline, recording_.directory, address, limit, *this));
  words.expect(" ");
  const uint64_t size = words.number();
  if (kind != "writes" || !words.complete()) return bad_question();
  if (size != 0 && size <= kLargestWatched && address + size > address)
    return find_writes(timeline, GuestRange::sized(address, size), limit, *this);
  return Error{.what = fmt::format("cannot look for the writes to {} bytes", size),
               .cause = fmt::format("the size must be from 1 to {}", kLargestWatched),
               .remedy = "name a part of it"};
}

void Session::monitor_find(Arguments words) {
  const std::string_view kind = words.until(' ');
  const uint64_t limit = words.number();
  words.skip(" ");
  target_.drop_copy();
  const auto findings = words.valid() ? find(kind, limit, words) : bad_question();
  debugger_.stand_at({}, 0);
  has_jumped_ = true;
  if (findings) return say_findings(*findings, debugger_.pid());
  const nlohmann::json line{{"error", printable(findings.error().what)},
                            {"cause", printable(findings.error().cause)},
                            {"remedy", findings.error().remedy}};
  say(line.dump() + "\n");
}

}  // namespace skidless::debug
