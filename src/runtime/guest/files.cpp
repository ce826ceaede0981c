#include "runtime/guest/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <climits>

#include "base/lifted_limit.h"
#include "base/read_all.h"

namespace skidless::guest {

std::string path_of(Thread& thread, int fd) {
  std::array<char, PATH_MAX> path;
  const long size = thread.syscall(SYS_readlink, fmt::format("/proc/thread-self/fd/{}", fd).c_str(),
                                   path.data(), path.size());
  return {path.data(), static_cast<size_t>(std::max(size, 0L))};
}

bool is_same_file(Thread& thread, int fd, const struct stat& other) {
  struct stat file {};
  return thread.syscall(SYS_fstat, fd, &file) == 0 && file.st_dev == other.st_dev &&
         file.st_ino == other.st_ino;
}

std::string read_to_end(Thread& thread, int fd) {
  std::string text;
  append_all(text, [&](char* buffer, size_t size) { return thread.syscall(SYS_read, fd, buffer, size); });
  return text;
}

ThreadFd memory_file(Thread& thread, const char* name, std::string_view contents) {
  const LiftedLimit spare(RLIMIT_FSIZE);
  // Writing more would raise SIGXFSZ.
  if (rlimit limit{}; sys::call(SYS_getrlimit, RLIMIT_FSIZE, &limit) == 0 && contents.size() > limit.rlim_cur)
    return {thread, -EFBIG};
  ThreadFd file(thread, thread.syscall(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return file;
  const long written = thread.syscall(SYS_pwrite64, file.get(), contents.data(), contents.size(), 0);
  if (written != static_cast<long>(contents.size())) return {thread, written < 0 ? written : -ENOSPC};
  thread.syscall(SYS_fcntl, file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
  return file;
}

}  // namespace skidless::guest
