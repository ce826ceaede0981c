#include "frontend/launch/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace skidless::launch {

void reserve_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);
  }
}

void close_inherited_pipes() {
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unlisted)) {
    const int fd = std::stoi(entry.path().filename());
    // All of our own are close-on-exec. Files stay open: closing one would drop the caller's locks on it.
    struct stat file {};
    if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0 || fstat(fd, &file) != 0) continue;
    if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) close(fd);
  }
}

void allow_more_descriptors(uint64_t enough) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(enough, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<std::pair<Fd, Fd>> open_channel() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Error{.what = "cannot make a socket pair",
                 .cause = describe_errno(errno),
                 .remedy = "raise the limit on open files (ulimit -n)"};
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

}  // namespace skidless::launch
