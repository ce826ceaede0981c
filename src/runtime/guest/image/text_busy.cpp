#include "runtime/guest/image/text_busy.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/arguments.h"

namespace skidless::guest {
namespace {

// A byte that no file has.
flock lock_of_type(short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1};
}

struct Opening {
  int directory = AT_FDCWD;
  uint64_t path = 0;
  uint64_t flags = O_RDONLY;

  bool writes() const {
    const uint64_t access = flags & O_ACCMODE;
    const bool only_creates = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    return (access == O_WRONLY || access == O_RDWR || (flags & O_TRUNC) != 0) &&
           (flags & (O_PATH | O_DIRECTORY)) == 0 && !only_creates;
  }
};

Opening opening_of(const Syscall& call) {
  if (call.number == SYS_truncate) return {AT_FDCWD, call.args[0], O_WRONLY};
  const auto request = open_request(call);
  return request ? Opening{request->path.directory, request->path.address(call), request->how.flags}
                 : Opening{};
}

}  // namespace

void mark_as_running(Thread& thread, int fd) {
  struct stat file {};
  const flock lock = lock_of_type(F_RDLCK);
  if (sys::call(SYS_fstat, fd, &file) == 0 && sys::call(SYS_fcntl, fd, F_OFD_SETLK, &lock) == 0)
    thread.machine.shm.programs().add(file.st_dev, file.st_ino);
}

bool writes_to_running_program(Thread& thread, const Syscall& call) {
  const Opening opening = opening_of(call);
  if (!opening.writes()) return false;
  struct stat file {};
  const int lookup = (opening.flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0;
  // Closing a file drops the guest's own locks on it, so only one that has been a program is opened.
  if (sys::call(SYS_newfstatat, opening.directory, opening.path, &file, lookup) < 0 ||
      !thread.machine.shm.programs().contains(file.st_dev, file.st_ino) ||
      sys::call(SYS_faccessat, opening.directory, opening.path, W_OK) < 0) {
    return false;
  }
  const Fd probe(sys::call(SYS_openat, opening.directory, opening.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  flock lock = lock_of_type(F_WRLCK);
  const flock ours = lock_of_type(F_RDLCK);
  return probe && sys::call(SYS_fcntl, probe.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == ours.l_type &&
         lock.l_start == ours.l_start;
}

// The kernel grants no read lease on such a file.
bool is_open_for_writing(Thread& thread, int fd) {
  // A writer who comes during the lease makes the kernel send a signal, and this one is harmless.
  thread.syscall(SYS_fcntl, fd, F_SETSIG, SIGURG);
  const long result = thread.syscall(SYS_fcntl, fd, F_SETLEASE, F_RDLCK);
  if (result == 0) thread.syscall(SYS_fcntl, fd, F_SETLEASE, F_UNLCK);
  return result == -EAGAIN;
}

}  // namespace skidless::guest
