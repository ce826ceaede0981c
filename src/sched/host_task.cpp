#include "sched/host_task.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <charconv>
#include <string>

#include "base/fd.h"

namespace skidless::sched {
namespace {

std::string proc_file(int tid, std::string_view name) {
  const Fd file(
      sys::call(SYS_open, fmt::format("/proc/{0}/task/{0}/{1}", tid, name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  const long size = file ? sys::call(SYS_read, file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max(size, 0L))};
}

// /proc may belong to another pid namespace, where the same numbers name other threads.
bool proc_has_our_ids() {
  std::array<char, 16> link{};
  sys::call(SYS_readlink, "/proc/self", link.data(), link.size() - 1);
  return link.data() == fmt::format("{}", sys::call(SYS_getpid));
}

}  // namespace

uint32_t own_pid_space() {
  struct stat space {};
  sys::call(SYS_stat, "/proc/self/ns/pid", &space);
  return static_cast<uint32_t>(space.st_ino);
}

Liveness liveness_of(int tid) {
  if (sys::call(SYS_tkill, tid, 0) == -ESRCH) return Liveness::Gone;
  const std::string status = proc_has_our_ids() ? proc_file(tid, "stat") : "";
  const size_t name_end = status.rfind(") ");
  switch (name_end == std::string::npos ? 'R' : status[name_end + 2]) {
    case 'Z':
    case 'X': return Liveness::Gone;
    case 'T':
    case 't': return Liveness::Stopped;
    default: return Liveness::Alive;
  }
}

uint64_t cpu_time_of(int tid) {
  const std::string text = proc_has_our_ids() ? proc_file(tid, "schedstat") : "";
  uint64_t time = 0;
  std::from_chars(text.data(), text.data() + text.size(), time);
  return time;
}

}  // namespace skidless::sched
