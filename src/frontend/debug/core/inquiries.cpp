#include "frontend/debug/core/inquiries.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "common/trace/file_store.h"
#include "frontend/debug/core/libraries.h"
#include "frontend/symbols/binary.h"

namespace skidless::debug {
namespace {

using replay_rpc::Finding;
using Form = replay_rpc::HeapFunction::Form;

constexpr std::pair<std::string_view, Form> kHeapFunctions[] = {
    {"malloc", Form::Malloc},
    {"valloc", Form::Malloc},
    {"calloc", Form::Calloc},
    {"realloc", Form::Realloc},
    {"memalign", Form::Memalign},
    {"aligned_alloc", Form::Memalign},
    {"posix_memalign", Form::PosixMemalign},
    {"free", Form::Free},
    // C++'s own operators call those, but an allocator's may not.
    {"_Znwm", Form::Malloc},
    {"_Znam", Form::Malloc},
    {"_ZdlPv", Form::Free},
    {"_ZdaPv", Form::Free},
    {"_ZdlPvm", Form::Free},
    {"_ZdaPvm", Form::Free}};

Result<> completed(const Result<Arrival>& arrival) {
  if (!arrival) return arrival.error();
  if (arrival->cause != Arrival::Cause::Interrupt) return {};
  return Error{.what = "the query was interrupted", .exit_status = 128 + SIGINT};
}

Result<Arrival> go_to_start_of_program(Timeline& timeline, ReplayObserver& observer) {
  return timeline.go_to(timeline.history().spans[timeline.span()].first, observer);
}

void add_heap_functions(const symbols::Binary& binary, const replay_rpc::Area& area,
                        replay_rpc::FindBlocks& request) {
  std::map<std::string_view, GuestAddr> entries;
  for (auto [offset, name] : binary.entries()) {
    if (offset - area.offset < area.range.size())
      entries[take_until(name, '@')] = area.range.start + (offset - area.offset);
  }
  if (!entries.contains("malloc")) return;
  request.files.push_back(area.range);
  for (const auto& [name, form] : kHeapFunctions) {
    if (const auto found = entries.find(name); found != entries.end())
      request.functions.push_back({found->second, form});
  }
}

// The timeline stands at the finding's time.
Result<trace::Position> position_of_access(Timeline& timeline, const Finding& finding) {
  const auto present = timeline.present();
  auto copy = present ? (*present)->copy() : present.error();
  const auto steps = copy ? copy->ask(replay_rpc::PassAccesses{finding.others_before}) : copy.error();
  if (!steps) return steps.error();
  trace::Position position = timeline.here().position;
  position.instructions += *steps;
  return position;
}

// `last` is the finding before, at which the timeline stands, or null.
Result<> go_to_call(Timeline& timeline, const Finding& finding, const Finding* last,
                    ReplayObserver& observer) {
  replay_rpc::Hit known;
  uint32_t passed = 0;
  if (last != nullptr && last->time == finding.time && last->entry == finding.entry) {
    known = {replay_rpc::Hit::Kind::Breakpoint, timeline.here().time, finding.tid};
    passed = last->others_before + 1;
  } else if (auto done = completed(timeline.seek_once(finding.time, observer)); !done) {
    return done;
  }
  for (; passed <= finding.others_before; passed++) {
    const auto arrival =
        timeline.forward({.pid = timeline.history().pid, .breakpoints = {{finding.entry}}}, known, observer);
    if (auto done = completed(arrival); !done) return done;
    known = arrival->hit;
  }
  return {};
}

Result<Findings> answer_of(Timeline& timeline, const replay_rpc::Request& inquiry, size_t limit,
                           ReplayObserver& observer) {
  Findings findings;
  if (const auto done = completed(timeline.inquire(inquiry, limit, findings, observer)); !done)
    return done.error();
  findings.resize(std::min(findings.size(), limit));
  return findings;
}

}  // namespace

Result<Arrival> go_to_entry_point(Timeline& timeline, ReplayObserver& observer) {
  if (const auto done = completed(go_to_start_of_program(timeline, observer)); !done) return done.error();
  const auto layout = Target(timeline).layout();
  if (!layout) return layout.error();
  // A fork's child has passed it long ago.
  if (timeline.history().spans[timeline.span()].is_inherited) return Arrival{};
  return timeline.forward({.pid = timeline.history().pid, .breakpoints = {{{auxiliary(*layout, AT_ENTRY)}}}},
                          {}, observer);
}

Result<Findings> find_writes(Timeline& timeline, GuestRange range, size_t limit, ReplayObserver& observer) {
  if (const auto done = completed(go_to_start_of_program(timeline, observer)); !done) return done.error();
  const replay_rpc::StopCriteria criteria{.pid = timeline.history().pid,
                                          .watchpoints = {{range, replay_rpc::Watch::Write}}};
  Findings findings;
  while (findings.size() < limit) {
    const auto arrival = timeline.forward(criteria, {}, observer);
    if (const auto done = completed(arrival); !done) return done.error();
    if (arrival->cause != Arrival::Cause::Hit) break;
    // Before an instruction, but after a system call.
    trace::Position position = timeline.here().position;
    position.instructions -= std::min<uint64_t>(position.instructions, 1);
    findings.push_back({Finding::Kind::Write, arrival->hit.tid, position, range,
                        Target(timeline).read(range.start, range.size())});
  }
  return findings;
}

Result<Findings> find_blocks(Timeline& timeline, int directory, GuestAddr address, size_t limit,
                             ReplayObserver& observer) {
  if (const auto done = completed(go_to_entry_point(timeline, observer)); !done) return done.error();
  const auto layout = Target(timeline).layout();
  if (!layout) return layout.error();
  symbols::stay_offline();
  replay_rpc::FindBlocks request{address};
  for (const replay_rpc::Area& area : layout->areas) {
    if (!area.is_stored || (area.protection & PROT_EXEC) == 0) continue;
    const auto file = trace::open_stored_file(directory, area.file);
    if (const auto binary = file ? symbols::Binary::open(*file, area.path, {}) : nullptr)
      add_heap_functions(*binary, area, request);
  }
  if (!request.functions.empty()) return answer_of(timeline, request, limit, observer);
  return Error{.what = "cannot follow the program's heap",
               .cause = "neither it nor its libraries have a symbol 'malloc'",
               .remedy = "ask for the writes to the address instead"};
}

Result<Findings> find_races(Timeline& timeline, size_t limit, ReplayObserver& observer) {
  return answer_of(timeline, replay_rpc::FindRaces{}, 2 * std::min(limit, SIZE_MAX / 2), observer);
}

Result<> add_positions(Timeline& timeline, Findings& findings, ReplayObserver& observer) {
  std::multimap<std::tuple<replay_rpc::LogicalTime, GuestAddr, uint32_t>, Finding*> in_order;
  for (Finding& finding : findings)
    in_order.emplace(std::tuple(finding.time, finding.entry, finding.others_before), &finding);
  for (const Finding* last = nullptr; const auto& [key, finding] : in_order) {
    const bool is_call = finding->entry.raw != 0;
    auto done = is_call ? go_to_call(timeline, *finding, std::exchange(last, finding), observer)
                        : completed(timeline.seek_once(finding->time, observer));
    if (!done) return done;
    const auto position = is_call ? timeline.here().position : position_of_access(timeline, *finding);
    if (!position) return position.error();
    finding->position = *position;
  }
  return {};
}

Result<Findings> find_output(Timeline& timeline, const std::string& text, size_t limit,
                             ReplayObserver& observer) {
  Findings all;
  for (const ImageSpan& span : timeline.history().spans) {
    if (const auto done = completed(timeline.go_to(span.first, observer)); !done) return done.error();
    auto findings = answer_of(timeline, replay_rpc::FindOutput{text}, limit - all.size(), observer);
    if (!findings) return findings;
    all.insert(all.end(), findings->begin(), findings->end());
  }
  return all;
}

}  // namespace skidless::debug
