#include "common/saved_code/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <x86intrin.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>

#include "base/hash.h"
#include "base/read_all.h"
#include "base/units.h"
#include "base/write_all.h"

namespace skidless::saved_code {
namespace {

constexpr std::string_view kEntrySuffix = ".code";
constexpr std::string_view kPartialSuffix = ".partial";
// The bytes that the last trimming left, and all that was written since. It spares each writer a listing.
constexpr const char* kUsageName = "usage";
// An entry's time of last use is this coarse, so that most uses write nothing.
constexpr int64_t kUseSeconds = 600;
constexpr int kNoSurprises = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

std::string name_of(Key key) { return fmt::format("{:016x}{}", key, kEntrySuffix); }

bool is_own(const struct stat& status) { return status.st_uid == sys::call(SYS_geteuid); }
// With an access control list, the group's bits bound what it grants.
bool is_open_to_others(const struct stat& status) { return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0; }

bool is_trusted_file(const struct stat& status) {
  return S_ISREG(status.st_mode) && is_own(status) && !is_open_to_others(status);
}

uint64_t stamp_of(const struct stat& status) {
  constexpr int64_t kCoarsestClockSeconds = 2;
  if (time(nullptr) - status.st_ctime <= kCoarsestClockSeconds) return 0;
  const std::array<uint64_t, 4> facts{status.st_ino, static_cast<uint64_t>(status.st_size),
                                      static_cast<uint64_t>(status.st_ctim.tv_sec),
                                      static_cast<uint64_t>(status.st_ctim.tv_nsec)};
  return hash_of(std::as_bytes(std::span(facts)));
}

// Writing past the limit would raise SIGXFSZ in the program.
bool is_within_file_size_limit(uint64_t size) {
  rlimit limit{};
  return sys::call(SYS_getrlimit, RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace

Result<Directory, std::string> Directory::open(const char* path, uint64_t max_bytes) {
  Fd directory(sys::call(SYS_open, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  const long error = directory ? sys::call(SYS_fstat, directory.get(), &status) : directory.get();
  if (error < 0) return describe_errno(error);
  if (!is_own(status)) return std::string("it belongs to another user");
  if (is_open_to_others(status)) return std::string("other users can write to it");
  return Directory(std::move(directory), status.st_ino, max_bytes);
}

std::optional<Directory> Directory::open(const Location& location) {
  auto directory = open(location.path.data(), location.max_bytes);
  if (!directory || directory->inode() != location.inode) return std::nullopt;
  directory->read_only_ = location.read_only;
  directory->checked_ = location.checked;
  return std::move(*directory);
}

std::optional<OpenEntry> Directory::read(Key key) const {
  Fd file(sys::call(SYS_openat, directory_.get(), name_of(key).c_str(), O_RDONLY | kNoSurprises));
  struct stat status {};
  if (!file || sys::call(SYS_fstat, file.get(), &status) < 0 || !is_trusted_file(status)) return std::nullopt;
  if (!read_only_ && time(nullptr) - status.st_mtime > kUseSeconds)
    sys::call(SYS_utimensat, file.get(), nullptr, nullptr, 0);
  return OpenEntry{std::move(file), static_cast<uint64_t>(status.st_size), stamp_of(status)};
}

bool Directory::is_checked(const OpenEntry& entry) const {
  return entry.stamp != 0 && std::atomic_ref(checked_[entry.stamp % checked_.size()]) == entry.stamp;
}

void Directory::note_checked(const OpenEntry& entry) const {
  std::atomic_ref<uint64_t>(checked_[entry.stamp % checked_.size()]).store(entry.stamp);
}

uint64_t Directory::size_of(Key key) const {
  struct stat status {};
  const long error =
      sys::call(SYS_newfstatat, directory_.get(), name_of(key).c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return error == 0 && is_trusted_file(status) ? status.st_size : 0;
}

bool Directory::write(Key key, std::span<const Part> parts) const {
  const uint64_t size = align_up(parts.back().offset + parts.back().bytes.size(), kPageSize);
  if (read_only_ || size > max_bytes_ / 2 || !is_within_file_size_limit(size)) return false;
  make_room(size);
  const std::string partial = fmt::format("{:016x}.{:x}{}", key, __rdtsc(), kPartialSuffix);
  const Fd file(
      sys::call(SYS_openat, directory_.get(), partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0));
  if (!file) return false;
  const bool whole = sys::call(SYS_fchmod, file.get(), S_IRUSR | S_IWUSR) == 0 &&
                     std::ranges::all_of(parts, [&](const Part& part) {
                       return write_all_at(file.get(), part.bytes, part.offset) == 0;
                     });
  // Renaming over a file would make ext4 write the new one out first.
  if (whole) remove(key);
  if (whole &&
      sys::call(SYS_renameat, directory_.get(), partial.c_str(), directory_.get(), name_of(key).c_str()) == 0)
    return true;
  sys::call(SYS_unlinkat, directory_.get(), partial.c_str(), 0);
  return false;
}

void Directory::remove(Key key) const {
  if (!read_only_) sys::call(SYS_unlinkat, directory_.get(), name_of(key).c_str(), 0);
}

// Two writers can miss each other's bytes. The next trimming counts them.
void Directory::make_room(uint64_t bytes) const {
  const Fd file(sys::call(SYS_openat, directory_.get(), kUsageName, O_RDWR | O_CREAT | kNoSurprises,
                          S_IRUSR | S_IWUSR));
  std::array<uint64_t, 2> usage{};  // the second is the first's complement
  const bool is_known = sys::call(SYS_pread64, file.get(), usage.data(), sizeof usage, 0) == sizeof usage &&
                        usage[0] == ~usage[1];
  uint64_t used = usage[0];
  if (!is_known || used > max_bytes_ - bytes) used = trim_to((max_bytes_ - bytes) / 8 * 7);
  usage = {used + bytes, ~(used + bytes)};
  sys::call(SYS_pwrite64, file.get(), usage.data(), sizeof usage, 0);
}

uint64_t Directory::trim_to(uint64_t bytes) const {
  std::vector<Listed> entries = list();
  std::ranges::sort(entries, {}, &Listed::last_use);
  uint64_t used = 0;
  for (const Listed& entry : entries) used += entry.bytes;
  for (const Listed& entry : entries) {
    if (used <= bytes) break;
    sys::call(SYS_unlinkat, directory_.get(), entry.name.c_str(), 0);
    used -= entry.bytes;
  }
  return used;
}

std::vector<Listed> Directory::list() const {
  std::vector<Listed> entries;
  sys::call(SYS_lseek, directory_.get(), 0, SEEK_SET);
  for_each_directory_entry(directory_, [&](const DirectoryEntry& entry) {
    std::string name(entry.name);
    struct stat status {};
    if ((name.ends_with(kEntrySuffix) || name.ends_with(kPartialSuffix)) &&
        sys::call(SYS_newfstatat, directory_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back({std::move(name), align_up(status.st_size, kPageSize), status.st_mtime});
    }
  });
  return entries;
}

long Directory::clear() const {
  std::vector<Listed> entries = list();
  entries.push_back({kUsageName});
  long first_error = 0;
  for (const Listed& entry : entries) {
    const long error = sys::call(SYS_unlinkat, directory_.get(), entry.name.c_str(), 0);
    if (first_error == 0 && error != -ENOENT) first_error = error;
  }
  return first_error;
}

}  // namespace skidless::saved_code
