#include "frontend/launch/cache_settings.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/number.h"
#include "common/saved_code/directory.h"

namespace skidless::launch {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kDefaultMostBytes = kGiB;

std::string_view variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

// The XDG specification has relative paths ignored.
std::string default_path() {
  if (const auto caches = variable("XDG_CACHE_HOME"); caches.starts_with('/'))
    return fs::path(caches) / "skidless";
  std::error_code ignored;
  const auto home = variable("HOME");
  return home.starts_with('/') && fs::is_directory(home, ignored) ? fs::path(home) / ".cache/skidless" : "";
}

// Under sudo, the home can be another user's, who could not remove what root made there.
void make_directory(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 || errno != ENOENT) return;
  make_directory(path.parent_path());
  if (stat(path.parent_path().c_str(), &status) != 0) return;
  if (status.st_uid != 0 && geteuid() == 0) return;
  if (mkdir(path.c_str(), S_IRWXU) == 0) chmod(path.c_str(), S_IRWXU);
}

}  // namespace

Result<CacheSettings> CacheSettings::from_environment() {
  const auto use = variable("SKIDLESS_CACHE");
  if (!use.empty() && use != "on" && use != "off") {
    return Error{.what = fmt::format("cannot use SKIDLESS_CACHE='{}'", use),
                 .cause = "it says only whether translations are saved",
                 .remedy = "set it to on or off; XDG_CACHE_HOME chooses the place"};
  }
  const auto size = variable("SKIDLESS_CACHE_SIZE");
  const auto max_bytes = size.empty() ? kDefaultMostBytes : parse_size(size);
  if (!max_bytes) {
    return Error{.what = fmt::format("cannot use SKIDLESS_CACHE_SIZE='{}'", size),
                 .cause = kSizeForm,
                 .remedy = "give a size such as 500M, or unset it"};
  }
  return CacheSettings{default_path(), *max_bytes, use != "off"};
}

saved_code::Location CacheSettings::prepare(bool read_only) const {
  saved_code::Location location{.max_bytes = max_bytes, .read_only = read_only};
  if (!is_on || path.empty() || path.size() >= location.path.size()) return {};
  if (!read_only) make_directory(path);
  const auto directory = saved_code::Directory::open(path.c_str(), max_bytes);
  if (!directory) return {};
  path.copy(location.path.data(), path.size());
  location.inode = directory->inode();
  location.read_only |= access(path.c_str(), W_OK) != 0;
  return location;
}

}  // namespace skidless::launch
