// A process outside the run can change shared memory between any two instructions. No recording can
// place such a change exactly, so the user is told.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <ctime>

#include "base/number.h"
#include "base/read_all.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/maps_text.h"
#include "runtime/tools/record/mapped_files.h"

namespace skidless::record {
namespace {

std::string contents_of(const std::string& path) {
  std::string text;
  append_file(text, path.c_str());
  return text;
}

std::vector<int> all_pids() {
  const Fd directory(sys::call(SYS_open, "/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  std::vector<int> pids;
  for_each_directory_entry(directory, [&](const DirectoryEntry& entry) {
    if (const auto pid = parse_number<int>(entry.name)) pids.push_back(*pid);
  });
  return pids;
}

bool is_in_run(const RunState& run, int pid) {
  return std::ranges::any_of(std::span(run.presences).first(run.presences_used),
                             [&](const Presence& presence) { return presence.process.load().tid == pid; });
}

// A store through a mapping sets the file's time, at least the first one does.
bool was_modified_since_boot(const struct stat& file) {
  timespec now{};
  timespec uptime{};
  clock_gettime(CLOCK_REALTIME, &now);
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return file.st_mtim.tv_sec >= now.tv_sec - uptime.tv_sec - 1;
}

// Such a file is most likely the program's own, and the search can take a tenth of a second.
bool was_just_made(const RunState& run, int fd) {
  struct statx status {};
  sys::call(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BTIME, &status);
  const int64_t born = status.stx_btime.tv_sec;
  return (status.stx_mask & STATX_BTIME) != 0 && born > run.session.started && born >= time(nullptr) - 1;
}

bool maps_writably(std::string_view maps, std::string_view device_and_inode) {
  for (size_t at = 0; (at = maps.find(device_and_inode, at)) != std::string_view::npos; at++) {
    const size_t permissions = maps.find(' ', maps.rfind('\n', at) + 1) + 1;
    if (maps[permissions + 1] == 'w' && maps[permissions + 3] == 's') return true;
  }
  return false;
}

}  // namespace

bool has_outside_writer(const RunState& run, int fd, const struct stat& file) {
  if (!was_modified_since_boot(file) || was_just_made(run, fd)) return false;
  const std::string name =
      fmt::format(" {:02x}:{:02x} {} ", major(file.st_dev), minor(file.st_dev), file.st_ino);
  return std::ranges::any_of(all_pids(), [&](int pid) {
    return !is_in_run(run, pid) && maps_writably(contents_of(fmt::format("/proc/{}/maps", pid)), name);
  });
}

void warn_of_outside_writer(guest::Thread& thread, GuestAddr address) {
  static GuestAddr last_warned;
  if (std::exchange(last_warned, address) == address) return;
  const auto file = guest::file_mapped_at(contents_of("/proc/self/maps"), address);
  thread.machine.shm.add_note(
      run_shm::NoteKind::Warning,
      fmt::format("memory shared with an unrecorded writer: {}", file ? file->path : "?"),
      "the replay stops if one of its writes came while the program was running");
}

}  // namespace skidless::record
