#include "common/trace/shared_files.h"

#include <fmt/core.h>

#include <ctime>

#include "base/read_all.h"
#include "common/trace/window.h"

namespace skidless::trace {
namespace {

constexpr uint64_t kMinSharedSize = 64 * kKiB;
// A file's times show no further store through a mapping until the kernel has written the page back.
constexpr time_t kSettlingSeconds = 120;
// A copy has this time until somebody writes to it.
constexpr timespec kUntouched{.tv_sec = 86400};

uint64_t boot_number() {
  std::string id;
  append_file(id, "/proc/sys/kernel/random/boot_id");
  return id.empty() ? 0 : hash_of(std::as_bytes(std::span(id)));
}

void mark_untouched(int directory, const std::string& name) {
  sys::call(SYS_utimensat, directory, name.c_str(), std::array{kUntouched, kUntouched}.data(), 0);
}

bool has_contents(const std::string& path, const FileHash& hash) {
  const auto file = open_data_file(AT_FDCWD, path);
  const auto actual = file ? hash_of_file(file->get()) : file.error();
  return actual && *actual == hash;
}

}  // namespace

SharedFiles SharedFiles::open(const std::string& path, int directory) {
  SharedFiles shared;
  sys::call(SYS_mkdir, path.c_str(), kPrivateDirectory);
  struct stat place {};
  struct stat trace {};
  if (path.size() >= shared.path_.size() || sys::call(SYS_lstat, path.c_str(), &place) != 0 ||
      sys::call(SYS_fstat, directory, &trace) != 0 || place.st_dev != trace.st_dev ||
      place.st_uid != trace.st_uid ||
      (place.st_mode & (S_IFMT | ACCESSPERMS)) != (S_IFDIR | kPrivateDirectory))
    return shared;
  std::ranges::copy(path, shared.path_.begin());
  shared.boot_ = boot_number();
  return shared;
}

// A secret must go with its trace.
bool SharedFiles::is_worth_sharing(const struct stat& original) const {
  return boot_ != 0 && (original.st_mode & S_IROTH) != 0 &&
         static_cast<uint64_t>(original.st_size) >= kMinSharedSize &&
         original.st_ctim.tv_sec < time(nullptr) - kSettlingSeconds;
}

std::string SharedFiles::path_of(std::string_view name) const {
  return fmt::format("{}/{}", path_.data(), name);
}

std::string SharedFiles::key_path(const struct stat& original) const {
  return path_of(fmt::format("{:x}-{:x}-{:x}-{:x}.{:x}-{:x}.{:x}", boot_, original.st_dev, original.st_ino,
                             original.st_mtim.tv_sec, original.st_mtim.tv_nsec, original.st_ctim.tv_sec,
                             original.st_ctim.tv_nsec));
}

std::optional<FileHash> SharedFiles::take(int directory, const struct stat& original) const {
  if (!is_worth_sharing(original)) return std::nullopt;
  std::array<char, 64> target{};
  sys::call(SYS_readlink, key_path(original).c_str(), target.data(), target.size() - 1);
  const auto hash = stored_hash(target.data());
  if (!hash) return std::nullopt;
  const std::string copy = path_of(target.data());
  struct stat status {};
  if (sys::call(SYS_lstat, copy.c_str(), &status) != 0 || status.st_size != original.st_size ||
      status.st_mtim.tv_sec != kUntouched.tv_sec)
    return std::nullopt;
  const long error = sys::call(SYS_linkat, AT_FDCWD, copy.c_str(), directory, target.data(), 0);
  return error == 0 || error == -EEXIST ? hash : std::nullopt;
}

void SharedFiles::offer(int directory, const struct stat& original, const FileHash& hash,
                        uint64_t unique) const {
  if (!is_worth_sharing(original)) return;
  const std::string name = stored_name(hash);
  const std::string copy = path_of(name);
  const std::string partial = fmt::format("{}{}", unique, kPartialSuffix);
  if (has_contents(copy, hash) &&
      sys::call(SYS_linkat, AT_FDCWD, copy.c_str(), directory, partial.c_str(), 0) == 0) {
    sys::call(SYS_renameat, directory, partial.c_str(), directory, name.c_str());
    // That does nothing if another process has just made the two one file.
    sys::call(SYS_unlinkat, directory, partial.c_str(), 0);
  } else {
    sys::call(SYS_unlink, copy.c_str());
    if (sys::call(SYS_linkat, directory, name.c_str(), AT_FDCWD, copy.c_str(), 0) != 0) return;
  }
  mark_untouched(directory, name);
  sys::call(SYS_symlink, name.c_str(), key_path(original).c_str());
}

void SharedFiles::prune(const std::string& path) {
  const Fd place(sys::call(SYS_open, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
  if (!place) return;
  const std::string this_boot = fmt::format("{:x}-", boot_number());
  for (const std::string& name : names_in(place.get())) {
    // For a symbolic link, this is the copy's.
    struct stat status {};
    sys::call(SYS_newfstatat, place.get(), name.c_str(), &status, 0);
    if (status.st_nlink <= 1 || (!stored_hash(name) && !name.starts_with(this_boot)))
      sys::call(SYS_unlinkat, place.get(), name.c_str(), 0);
  }
}

}  // namespace skidless::trace
