#include "common/trace/layout.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/write_all.h"

namespace skidless::trace {
namespace {

constexpr std::string_view kStoredSuffix = ".file";
constexpr std::array<std::string_view, 3> kStreamSuffixes{".events", ".tail", ".snapshot"};

}  // namespace

std::string StreamFile::name() const {
  const std::string_view suffix = kStreamSuffixes[static_cast<size_t>(kind)];
  return epoch == 0 ? fmt::format("{}{}", id, suffix) : fmt::format("{}.{}{}", id, epoch, suffix);
}

std::optional<StreamFile> StreamFile::parse(std::string_view name) {
  for (const Kind kind : {Kind::Events, Kind::Tail, Kind::Snapshot}) {
    if (!name.ends_with(kStreamSuffixes[static_cast<size_t>(kind)])) continue;
    const StreamFile file{leading_number<StreamId>(name), number_after<Epoch>(name, "."), kind};
    if (file.name() == name) return file;
  }
  return std::nullopt;
}

std::string stored_name(const FileHash& hash) { return fmt::format("{}{}", hash.hex(), kStoredSuffix); }

std::optional<FileHash> stored_hash(std::string_view name) {
  if (!name.ends_with(kStoredSuffix)) return std::nullopt;
  return FileHash::parse(name.substr(0, name.size() - kStoredSuffix.size()));
}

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

Error cannot_write(std::string_view name, long error) {
  return {.what = fmt::format("cannot write the new trace's file {}/{}", kDataDirectory, name),
          .cause = describe_errno(error),
          .remedy = "make room there, or name another place with -o"};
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
