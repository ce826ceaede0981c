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
struct flock record_of(const Lifeline& lifeline, short type) {
  return {.l_type = type, .l_start = start_of(lifeline.serial), .l_len = off_t{lifeline.pid_space} + 1};
}

void set_lock(int fd, int command, struct flock record) {
  if (const long error = sys::call(SYS_fcntl, fd, command, &record); error < 0) {
    exit_with({.what = "cannot show the run's other processes that this one is alive",
               .cause = describe_errno(error),
               .remedy = "allow record locks (fcntl with F_SETLK)"});
  }
}

int file_of(const Thread& thread) { return thread.own_fds->get(OwnFd::Lifeline); }

}  // namespace

uint32_t own_pid_space() {
  struct stat space {};
  sys::call(SYS_stat, "/proc/self/ns/pid", &space);
  return static_cast<uint32_t>(space.st_ino);
}

void Lifeline::hold(int fd) const { set_lock(fd, F_SETLK, record_of(*this, F_RDLCK)); }

void Lifeline::drop_earlier(int fd) const {
  set_lock(fd, F_SETLK, {.l_type = F_UNLCK, .l_len = start_of(serial)});
}

std::optional<LifelineHolder> find_lifeline_holder(int fd, uint32_t serial) {
  // The first overlooks the locks of our own descriptor table, and the second a LifelineGuard's.
  for (const int command : {F_GETLK, F_OFD_GETLK}) {
    struct flock record = record_of({serial}, F_WRLCK);
    // Without an answer, the safe one is that it lives.
    if (sys::call(SYS_fcntl, fd, command, &record) < 0) return LifelineHolder{};
    if (record.l_type != F_UNLCK)
      return LifelineHolder{record.l_pid, static_cast<uint32_t>(record.l_len - 1)};
  }
  return std::nullopt;
}

bool create_lifeline_file(Thread& thread) {
  const long fd = thread.call(SYS_socket, AF_UNIX, SOCK_DGRAM, 0);
  return fd >= 0 && thread.own_fds->adopt(thread, OwnFd::Lifeline, static_cast<int>(fd));
}

void hold_lifeline(Thread& thread) {
  if (file_of(thread) < 0) return;
  Lifeline& lifeline = thread.process->lifeline;
  if (lifeline.serial == 0) lifeline = {thread.machine.ledger.take_serial(), own_pid_space()};
  lifeline.hold(file_of(thread));
}

void drop_earlier_lifelines(const Thread& thread) {
  if (file_of(thread) >= 0) thread.process->lifeline.drop_earlier(file_of(thread));
}

// Meanwhile the lock is also held by the open file, which all processes share and no close affects.
LifelineGuard::LifelineGuard(const Thread& thread) : thread_(thread) {
  GuardedLifeline& lifeline = thread.process->lifeline;
  if (lifeline.serial == 0) return;
  const Lock lock(lifeline.mutex);
  if (lifeline.guards++ == 0) set_lock(file_of(thread), F_OFD_SETLK, record_of(lifeline, F_RDLCK));
}

LifelineGuard::~LifelineGuard() {
  GuardedLifeline& lifeline = thread_.process->lifeline;
  if (lifeline.serial == 0) return;
  lifeline.hold(file_of(thread_));
  const Lock lock(lifeline.mutex);
  if (--lifeline.guards == 0) set_lock(file_of(thread_), F_OFD_SETLK, record_of(lifeline, F_UNLCK));
}

}  // namespace skidless::guest
