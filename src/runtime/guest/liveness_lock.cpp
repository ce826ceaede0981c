#include "runtime/guest/liveness_lock.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fatal.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

off_t start_of(uint32_t serial) { return off_t{serial & INT32_MAX} << 32; }

// Its length carries the pid namespace to whoever finds it.
struct flock record_of(const LivenessLock& liveness_lock, short type) {
  return {
      .l_type = type, .l_start = start_of(liveness_lock.serial), .l_len = off_t{liveness_lock.pid_space} + 1};
}

void set_lock(int fd, int command, struct flock record) {
  if (const long error = sys::call(SYS_fcntl, fd, command, &record); error < 0) {
    exit_with({.what = "cannot show the run's other processes that this one is alive",
               .cause = describe_errno(error),
               .remedy = "allow record locks (fcntl with F_SETLK)"});
  }
}

int file_of(const Thread& thread) { return thread.own_fds->get(OwnFd::LivenessLock); }

}  // namespace

uint32_t own_pid_space() {
  struct stat space {};
  sys::call(SYS_stat, "/proc/self/ns/pid", &space);
  return static_cast<uint32_t>(space.st_ino);
}

void LivenessLock::hold(int fd) const { set_lock(fd, F_SETLK, record_of(*this, F_RDLCK)); }

void LivenessLock::drop_earlier(int fd) const {
  set_lock(fd, F_SETLK, {.l_type = F_UNLCK, .l_len = start_of(serial)});
}

std::optional<LivenessLockHolder> find_liveness_lock_holder(int fd, uint32_t serial) {
  // The first overlooks the locks of our own descriptor table, and the second a LivenessLockGuard's.
  for (const int command : {F_GETLK, F_OFD_GETLK}) {
    struct flock record = record_of({serial}, F_WRLCK);
    // Without an answer, the safe one is that it lives.
    if (sys::call(SYS_fcntl, fd, command, &record) < 0) return LivenessLockHolder{};
    if (record.l_type != F_UNLCK)
      return LivenessLockHolder{record.l_pid, static_cast<uint32_t>(record.l_len - 1)};
  }
  return std::nullopt;
}

bool create_liveness_lock_file(Thread& thread) {
  const long fd = thread.syscall(SYS_socket, AF_UNIX, SOCK_DGRAM, 0);
  return fd >= 0 && thread.own_fds->adopt(thread, OwnFd::LivenessLock, static_cast<int>(fd));
}

void hold_liveness_lock(Thread& thread) {
  if (file_of(thread) < 0) return;
  LivenessLock& liveness_lock = thread.process->liveness_lock;
  if (liveness_lock.serial == 0) liveness_lock = {thread.machine.shm.take_serial(), own_pid_space()};
  liveness_lock.hold(file_of(thread));
}

void drop_earlier_liveness_locks(const Thread& thread) {
  if (file_of(thread) >= 0) thread.process->liveness_lock.drop_earlier(file_of(thread));
}

// Meanwhile the lock is also held by the open file, which all processes share and no close affects.
LivenessLockGuard::LivenessLockGuard(const Thread& thread) : thread_(thread) {
  GuardedLivenessLock& liveness_lock = thread.process->liveness_lock;
  if (liveness_lock.serial == 0) return;
  const Lock lock(liveness_lock.mutex);
  if (liveness_lock.guards++ == 0) set_lock(file_of(thread), F_OFD_SETLK, record_of(liveness_lock, F_RDLCK));
}

LivenessLockGuard::~LivenessLockGuard() {
  GuardedLivenessLock& liveness_lock = thread_.process->liveness_lock;
  if (liveness_lock.serial == 0) return;
  liveness_lock.hold(file_of(thread_));
  const Lock lock(liveness_lock.mutex);
  if (--liveness_lock.guards == 0) set_lock(file_of(thread_), F_OFD_SETLK, record_of(liveness_lock, F_UNLCK));
}

}  // namespace skidless::guest
