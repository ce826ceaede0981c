#include "common/trace/layout.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/write_all.h"

namespace skidless::trace {

std::string events_name(StreamId id) { return fmt::format("{}{}", id, kEventsSuffix); }
std::string tail_name(StreamId id) { return fmt::format("{}{}", id, kTailSuffix); }
std::string stored_name(const FileHash& hash) { return fmt::format("{}{}", hash.hex(), kStoredSuffix); }

Result<Fd, long> open_data_file(int directory, const std::string& name) {
  Fd file(sys::call(SYS_openat, directory, name.c_str(),
                    O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (!file) return long{file.get()};
  struct stat status {};
  sys::call(SYS_fstat, file.get(), &status);
  if (!S_ISREG(status.st_mode)) return long{-EINVAL};
  return file;
}

Error damaged(std::string_view name, std::string cause) {
  return {.what = fmt::format("the trace's file {}/{} is damaged", kDataDirectory, name),
          .cause = std::move(cause),
          .remedy = "copy the whole trace again, or record anew"};
}

long create_data_file(int directory, const std::string& name) {
  const auto create = [&] {
    return sys::call(SYS_openat, directory, name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                     kPrivateFile);
  };
  long fd = create();
  if (fd == -EMFILE) {
    const LiftedLimit spare(RLIMIT_NOFILE);
    fd = create();
  }
  // The program's umask may be anything.
  if (fd >= 0) sys::call(SYS_fchmod, fd, kPrivateFile);
  return fd;
}

FileSizeAllowance::FileSizeAllowance(uint64_t size) {
  rlimit limit{};
  sys::call(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  granted_ = size <= limit.rlim_max;
  if (granted_ && size > limit.rlim_cur) lifted_.emplace(RLIMIT_FSIZE);
}

long write_fully(int fd, Bytes bytes, uint64_t offset) {
  const FileSizeAllowance allowance(offset + bytes.size());
  return allowance.granted() ? write_all_at(fd, bytes, offset) : -EFBIG;
}

}  // namespace skidless::trace
