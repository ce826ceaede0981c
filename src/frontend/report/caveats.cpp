#include <fmt/core.h>

#include <cstring>
#include <span>

#include "frontend/report/stat_formats.h"

namespace skidless::report {
namespace {

constexpr size_t kMaxNamedProcesses = 8;

std::string_view heading(run_shm::NoteKind kind) {
  switch (kind) {
    case run_shm::NoteKind::Uncounted: return "not counted:";
    case run_shm::NoteKind::Refused: return "refused:";
    case run_shm::NoteKind::Warning: return "warning:";
    case run_shm::NoteKind::Failed: break;
  }
  return "incomplete: skidless failed in";
}

std::string describe(const run_shm::Note& note) {
  return fmt::format("{} {} ({}){}", heading(note.kind), printable(note.subject), printable(note.reason),
                     note.times > 1 ? fmt::format(", {} times", note.times) : "");
}

std::string describe_killed(size_t threads) {
  return fmt::format("approximate: {} killed while running; {} counts may be off by about 100 instructions",
                     threads == 1 ? "1 thread was" : fmt::format("{} threads were", threads),
                     threads == 1 ? "its" : "each one's");
}

std::string describe_running(std::span<const Task> processes) {
  std::string names;
  for (const Task& process : processes.first(std::min(processes.size(), kMaxNamedProcesses))) {
    names += fmt::format("{}{}-{}", names.empty() ? "" : ", ", printable(process.name), process.pid);
  }
  if (processes.size() > kMaxNamedProcesses) {
    names += fmt::format(" and {} more", processes.size() - kMaxNamedProcesses);
  }
  return fmt::format("still running: {} (counted up to this report)", names);
}

std::string describe_signal(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

}  // namespace

std::vector<std::string> caveats(const StatReport& report) {
  std::vector<std::string> lines;
  lines.reserve(report.notes.size());
  for (const run_shm::Note& note : report.notes) lines.push_back(describe(note));
  for (const run_shm::RegionCounts& region : report.regions) {
    if (region.unfinished == 0) continue;
    lines.push_back(fmt::format("unfinished: region '{}' leaves out {} of its entries, which never ended",
                                printable(region.name), region.unfinished));
  }
  if (report.paused)
    lines.push_back(fmt::format("paused: {:.3f} seconds of the run are left out",
                                std::chrono::duration<double>(*report.paused).count()));
  if (const size_t killed = report.approximate_threads(); killed != 0)
    lines.push_back(describe_killed(killed));
  if (const auto running = report.running_processes(); !running.empty()) {
    lines.push_back(describe_running(running));
  }
  return lines;
}

std::string remarks(const StatReport& report, std::span<const std::string> more) {
  std::string text;
  if (report.ending.signal != 0) text += fmt::format(" ended by {}\n", describe_signal(report.ending.signal));
  if (!report.scope.empty()) text += fmt::format(" counted with {}\n", printable(report.scope));
  for (const std::string& caveat : caveats(report)) text += fmt::format(" {}\n", caveat);
  for (const std::string& caveat : more) text += fmt::format(" {}\n", caveat);
  return text.empty() ? text : text + "\n";
}

}  // namespace skidless::report
