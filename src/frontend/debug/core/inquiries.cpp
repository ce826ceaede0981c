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

constexpr std::pair<std::string_view, Form> kHeapFunctions[] = {{"malloc", Form::Malloc},
                                                                {"valloc", Form::Malloc},
                                                                {"calloc", Form::Calloc},
                                                                {"realloc", Form::Realloc},
                                                                {"memalign", Form::Memalign},
                                                                {"aligned_alloc", Form::Memalign},
                                                                {"posix_memalign", Form::PosixMemalign},
                                                                {"free", Form::Free}};
// C++'s own operators call those, but an allocator's may not.
constexpr std::pair<std::string_view, Form> kHeapOperators[] = {
    {"_Znwm", Form::Malloc}, {"_Znam", Form::Malloc}, {"_ZdlPv", Form::Free},
    {"_ZdaPv", Form::Free},  {"_ZdlPvm", Form::Free}, {"_ZdaPvm", Form::Free}};

Result<> completed(const Result<Arrival>& arrival) {
  if (!arrival) return arrival.error();
  if (arrival->cause != Arrival::Cause::Interrupt) return {};
  return Error{.what = "the query was interrupted", .exit_status = 128 + SIGINT};
}

Result<Arrival> go_to_start_of_program(Timeline& timeline, ReplayObserver& observer) {
  return timeline.go_to(timeline.history().spans[timeline.span()].first, observer);
}

void add_heap_functions(const symbols::Binary& binary, const replay_rpc::Area& area,
                        std::vector<replay_rpc::HeapFunction>& functions) {
  std::map<std::string_view, GuestAddr> entries;
  for (auto [offset, name] : binary.entries()) {
    if (offset - area.offset < area.range.size())
      entries[take_until(name, '@')] = area.range.start + (offset - area.offset);
  }
  const auto add = [&](const auto& known) {
    for (const auto& [name, form] : known) {
      if (const auto found = entries.find(name); found != entries.end())
        functions.push_back({found->second, form});
    }
  };
  if (!entries.contains("malloc")) return;
  add(kHeapFunctions);
  // A static program has glibc's and C++'s, and a delete that jumps to free would count twice.
  if (!entries.contains("_int_malloc")) add(kHeapOperators);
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
      add_heap_functions(*binary, area, request.functions);
  }
  if (!request.functions.empty()) return answer_of(timeline, request, limit, observer);
  return Error{.what = "cannot follow the program's heap",
               .cause = "neither it nor its libraries have a symbol 'malloc'",
               .remedy = "ask for the writes to the address instead"};
}

Result<Findings> find_races(Timeline& timeline, size_t limit, ReplayObserver& observer) {
  return answer_of(timeline, replay_rpc::FindRaces{}, 2 * std::min(limit, SIZE_MAX / 2), observer);
}

Result<> add_positions(Timeline& timeline, Findings& races, ReplayObserver& observer) {
  std::multimap<replay_rpc::LogicalTime, Finding*> by_time;
  for (Finding& finding : races) by_time.emplace(finding.time, &finding);
  for (const auto& [time, finding] : by_time) {
    if (auto done = completed(timeline.seek_once(time, observer)); !done) return done;
    const auto present = timeline.present();
    auto copy = present ? (*present)->copy() : present.error();
    const auto steps = copy ? copy->ask(replay_rpc::PassAccesses{finding->accesses_before}) : copy.error();
    if (!steps) return steps.error();
    finding->position = timeline.here().position;
    finding->position.instructions += *steps;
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
