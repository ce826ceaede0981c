#include "runtime/sync/host_task.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <string>

#include "base/fd.h"
#include "base/lifted_limit.h"
#include "base/number.h"
#include "runtime/guest/liveness_lock.h"
#include "runtime/guest/thread.h"

namespace skidless::sync {
namespace {

// The guest may have used up its descriptors.
template <typename... Words>
Fd open_with(long number, Words... words) {
  if (Fd fd(sys::call(number, words...)); fd.get() != -EMFILE) return fd;
  const LiftedLimit spare(RLIMIT_NOFILE);
  return Fd(sys::call(number, words...));
}

std::string start_of_file(const std::string& path) {
  const Fd file = open_with(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC);
  std::array<char, kPageSize> text{};
  const long size = file ? sys::call(SYS_read, file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max(size, 0L))};
}

// /proc may belong to an outer pid namespace, where the thread has another id. 0 if that is not known.
int id_in_proc(int tid) {
  std::array<char, 16> link{};
  sys::call(SYS_readlink, "/proc/self", link.data(), link.size() - 1);
  if (link.data() == fmt::format("{}", sys::call(SYS_getpid))) return tid;

  constexpr int kPidfdThread = O_EXCL;  // from Linux 6.9
  Fd pidfd = open_with(SYS_pidfd_open, tid, kPidfdThread);
  if (!pidfd) pidfd = open_with(SYS_pidfd_open, tid, 0);
  return pidfd ? number_after<int>(start_of_file(fmt::format("/proc/thread-self/fdinfo/{}", pidfd.get())),
                                   "\nPid:")
               : 0;
}

std::string proc_file(int tid, std::string_view name) {
  const int id = id_in_proc(tid);
  return id > 0 ? start_of_file(fmt::format("/proc/{0}/task/{0}/{1}", id, name)) : "";
}

std::optional<guest::LivenessLockHolder> holder_of(const Self& self, uint32_t serial) {
  // Another thread may move the descriptor, and give its number to a file of the guest's.
  while (true) {
    const int fd = *self.liveness_lock_fd;
    const auto holder = guest::find_liveness_lock_holder(fd, serial);
    if (fd == *self.liveness_lock_fd) return holder;
  }
}

}  // namespace

Self self_of(const guest::Thread& thread) {
  const guest::LivenessLock& liveness_lock = thread.process->liveness_lock;
  return {{liveness_lock.serial, thread.tid},
          liveness_lock.pid_space,
          thread.own_fds->cells() + static_cast<size_t>(guest::OwnFd::LivenessLock)};
}

Liveness liveness_of(const Self& self, TaskKey other) {
  if (other.serial == 0 || other.serial == self.serial) return liveness_of(other.tid);
  const auto holder = holder_of(self, other.serial);
  // If it is our own process's, our exec has ended the thread.
  if (!holder || holder->pid == sys::call(SYS_getpid)) return Liveness::Gone;
  if (holder->pid_space != 0 && holder->pid_space == self.pid_space) return liveness_of(other.tid);
  // From an outer namespace only the process's id is known, and its first thread may have left.
  return holder->pid > 0 && liveness_of(holder->pid) == Liveness::Stopped ? Liveness::Stopped
                                                                          : Liveness::Alive;
}

bool has_ended(const Self& self, TaskKey other) { return !holder_of(self, other.serial); }

Liveness liveness_of(int tid) {
  if (sys::call(SYS_tkill, tid, 0) == -ESRCH) return Liveness::Gone;
  const std::string status = proc_file(tid, "stat");
  const size_t name_end = status.rfind(") ");
  switch (name_end == std::string::npos ? 'R' : status[name_end + 2]) {
    case 'Z':
    case 'X': return Liveness::Gone;
    case 'T':
    case 't': return Liveness::Stopped;
    default: return Liveness::Alive;
  }
}

TaskName own_name_of(int tid) {
  const std::string status = proc_file(tid, "status");
  const size_t line = status.find("\nNSpid:");
  const size_t end = line != std::string::npos ? status.find('\n', line + 1) : line;
  struct stat space {};
  if (end == std::string::npos ||
      sys::call(SYS_stat, fmt::format("/proc/{}/ns/pid", id_in_proc(tid)).c_str(), &space) < 0)
    return {};
  // The innermost id is the last.
  return {static_cast<uint32_t>(space.st_ino), leading_number<int>(&status[status.rfind('\t', end)])};
}

uint64_t cpu_time_of(int tid) { return leading_number<uint64_t>(proc_file(tid, "schedstat")); }

}  // namespace skidless::sync
