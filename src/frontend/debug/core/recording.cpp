#include "frontend/debug/core/recording.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace skidless::debug {

bool is_unchanged(const std::string& path, const trace::FileHash& hash) {
  struct stat status {};
  if (!path.starts_with('/') || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  // gdb asks for the libraries again and again.
  static std::map<std::tuple<dev_t, ino_t, time_t, long>, std::optional<trace::FileHash>> hashes;
  const auto [entry, is_new] =
      hashes.try_emplace({status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec});
  if (is_new) {
    const Fd file(sys::call(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (const auto found = trace::hash_of_file(file.get())) entry->second = *found;
  }
  return entry->second == hash;
}

}  // namespace skidless::debug
