#include "runtime/tools/record/memory_writes.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/number.h"
#include "base/read_all.h"
#include "runtime/guest/files.h"
#include "runtime/guest/memory/maps_text.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

constexpr timespec kForkNap{.tv_nsec = 100'000};
constexpr int kMaxForkNaps = 20'000;

// The id of the process behind a directory of /proc, if it is in our pid namespace. Otherwise 0.
int process_at(const std::string& directory) {
  const auto namespace_at = [](const std::string& path) {
    struct stat status {};
    sys::call(SYS_stat, (path + "/ns/pid").c_str(), &status);
    return status.st_ino;
  };
  std::string status;
  append_file(status, (directory + "/status").c_str());
  const size_t line = status.find("\nNStgid:");
  if (line == std::string::npos || namespace_at(directory) != namespace_at("/proc/self")) return 0;
  return leading_number<int>(
      std::string_view(status).substr(status.rfind('\t', status.find('\n', line + 1))));
}

bool runs_here(guest::Machine& machine, int id) {
  const Lock lock(machine.mutex);
  return std::ranges::any_of(machine.threads(), [&](const auto& entry) {
    return entry.first->tid == id || entry.first->process->pid == id;
  });
}

// /proc/PID/mem writes whatever the protection.
void record_forced_write(Journal& journal, GuestRange range) {
  guest::AddressSpace& space = journal.runner().thread->machine.space;
  if (!space.areas().find(range.start)) journal.add_memory(range);
  for (const auto& [part, area] : space.areas().within(range)) {
    const GuestRange pages{part.start.page_down(), part.end.page_up()};
    if (area.protection == PROT_NONE) sys::call(SYS_mprotect, pages.start, pages.size(), PROT_READ);
    journal.add_memory(part);
    if (area.protection == PROT_NONE) sys::call(SYS_mprotect, pages.start, pages.size(), PROT_NONE);
  }
}

void write_here(Recording& recording, Context& context, Syscall& call, std::span<const GuestRange> ranges) {
  perform_described(recording, context, call, false);
  uint64_t left = std::max(call.result, 0L);
  for (const GuestRange range : ranges) {
    const uint64_t size = std::min(range.size(), left);
    if (size != 0) record_forced_write(recording.journal, GuestRange::sized(range.start, size));
    left -= size;
  }
}

void erase_notes(RunState& run, const auto& is_done) {
  const auto notes = std::span(run.noted_writes).first(run.noted_write_count);
  run.noted_write_count = std::remove_if(notes.begin(), notes.end(), is_done) - notes.begin();
}

// Recording more than was written does no harm, so a full table widens the nearest note.
bool leave_note(RunState& run, NotedWrite note) {
  if (run.noted_write_count < run.noted_writes.size()) {
    run.noted_writes[run.noted_write_count] = note;
    run.noted_write_count++;
    return true;
  }
  const auto joined = [&](const NotedWrite& other) {
    return GuestRange{std::min(note.range.start, other.range.start),
                      std::max(note.range.end, other.range.end)};
  };
  NotedWrite& nearest = *std::ranges::min_element(run.noted_writes, {}, [&](const NotedWrite& other) {
    return other.pid == note.pid ? joined(other).size() - other.range.size() : UINT64_MAX;
  });
  if (nearest.pid == note.pid) {
    nearest.range = joined(nearest);
    return true;
  }
  erase_notes(run, [](const NotedWrite& each) { return sys::call(SYS_kill, each.pid, 0) == -ESRCH; });
  return run.noted_write_count < run.noted_writes.size() && leave_note(run, note);
}

// Its child would inherit bytes that the trace has only after the fork.
void await_end_of_fork(RunState& run, int pid) {
  for (const Presence& presence : std::span(run.presences).first(run.presences_used)) {
    for (int naps = 0; presence.process.load().tid == pid && presence.is_forking && naps < kMaxForkNaps;
         naps++)
      sys::call(SYS_nanosleep, &kForkNap, nullptr);
  }
}

bool reaches_shared_memory(const std::string& directory, std::span<const GuestRange> ranges) {
  std::string maps;
  append_file(maps, (directory + "/maps").c_str());
  const auto is_shared = [&](GuestAddr address) {
    const auto file = guest::file_mapped_at(maps, address);
    return file && file->is_shared;
  };
  return std::ranges::any_of(
      ranges, [&](GuestRange range) { return is_shared(range.start) || is_shared(range.end - 1); });
}

void write_to_process(Recording& recording, Context& context, Syscall& call, const std::string& directory,
                      std::span<const GuestRange> ranges) {
  guest::Machine& machine = context.thread->machine;
  RunState& run = recording.run;
  const int pid = process_at(directory);
  if (pid != 0 && runs_here(machine, pid)) return write_here(recording, context, call, ranges);
  if (pid != 0) {
    run.all_take_turns = true;
    recording.views.add_news();
    recording.turns.regroup(context);
    await_end_of_fork(run, pid);
  }
  if (pid == 0 || !std::ranges::all_of(ranges, [&](GuestRange range) {
        return leave_note(run, {pid, range});
      })) {
    machine.refuse("a write to another process", pid == 0
                                                     ? "/proc does not show it in the writer's pid namespace"
                                                     : "too many processes have yet to record such writes");
    call.result = -EPERM;
    return;
  }
  recording.views.remember();
  perform_described(recording, context, call, false);
  if (run.stamp_time != 0 && reaches_shared_memory(directory, ranges)) recording.views.distrust_stamps();
  recording.turns.record_outside_changes();
}

}  // namespace

void perform_process_vm_writev(Recording& recording, Context& context, Syscall& call) {
  const auto id = static_cast<int>(call.args[0]);
  const std::vector<GuestRange> ranges = vectors_at({call.args[3]}, call.args[4]);
  if (runs_here(context.thread->machine, id) || id <= 0 || sys::call(SYS_sched_getscheduler, id) == -ESRCH)
    return write_here(recording, context, call, ranges);
  write_to_process(recording, context, call, fmt::format("/proc/{}", id), ranges);
}

void perform_memory_file_write(Recording& recording, Context& context, Syscall& call, int fd,
                               GuestAddr start) {
  uint64_t size = 0;
  for (const GuestRange piece : pieces_written(call)) size += piece.size();
  const std::string path = guest::path_of(*context.thread, fd);
  write_to_process(recording, context, call, path.substr(0, path.rfind('/')),
                   std::array{GuestRange::sized(start, size)});
}

void record_noted_writes(RunState& run, Journal& journal) {
  guest::Machine& machine = journal.runner().thread->machine;
  erase_notes(run, [&](const NotedWrite& note) {
    if (!runs_here(machine, note.pid)) return false;
    record_forced_write(journal, note.range);
    machine.space.cache().invalidate({note.range.start.page_down(), note.range.end.page_up()});
    return true;
  });
}

}  // namespace skidless::record
