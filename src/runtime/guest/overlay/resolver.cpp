// These probes change nothing, so they go straight to the host, past the tools. They open no descriptor,
// since the guest may have none to spare.
#include "runtime/guest/overlay/resolver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <climits>

#include "base/number.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/proc_files.h"

namespace skidless::guest {
namespace {

// The kernel's MAXSYMLINKS.
constexpr int kMaxLinks = 40;
constexpr ino_t kRootInode = 1;
constexpr blksize_t kProcBlockSize = 1024;
constexpr std::string_view kProcessDirectory = "/proc/PID";
constexpr std::string_view kThreadDirectory = "/proc/PID/task/TID";

std::optional<struct stat> status_of(int directory, const std::string& path, bool follows) {
  struct stat file {};
  const int flags = AT_EMPTY_PATH | AT_NO_AUTOMOUNT | (follows ? 0 : AT_SYMLINK_NOFOLLOW);
  return sys::call(SYS_newfstatat, directory, path.c_str(), &file, flags) == 0 ? std::optional(file)
                                                                               : std::nullopt;
}

std::string link_target(int directory, const std::string& path) {
  std::array<char, PATH_MAX> text;
  const long size = sys::call(SYS_readlinkat, directory, path.c_str(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max(size, 0L))};
}

std::string descriptor_link(int fd) {
  return fd == AT_FDCWD ? "/proc/thread-self/cwd" : fmt::format("/proc/thread-self/fd/{}", fd);
}

// A tool may change the numbers of an inode, but not its size.
off_t remembered_size(std::atomic<off_t>& size, const char* path) {
  if (size == 0) {
    const auto file = status_of(AT_FDCWD, path, true);
    size = file && file->st_size != 0 ? file->st_size : -1;
  }
  return size;
}

off_t runtime_size() {
  static constinit std::atomic<off_t> size = 0;
  return remembered_size(size, "/proc/thread-self/exe");
}

// With version 1 of control groups, this part of /sys is a tmpfs.
off_t cgroup_root_size() {
  static constinit std::atomic<off_t> size = 0;
  return remembered_size(size, "/sys/fs/cgroup");
}

// The kernel makes such files up, so they have no device and take no room.
bool may_be_synthetic(const struct stat& file) {
  return major(file.st_dev) == 0 && file.st_blocks == 0 && !S_ISFIFO(file.st_mode) &&
         !S_ISSOCK(file.st_mode) &&
         (!S_ISDIR(file.st_mode) || file.st_size == 0 || file.st_blksize == kProcBlockSize ||
          file.st_size == cgroup_root_size());
}

// A link such as /proc/PID/fd/3 leads to its file whatever its text says. Returns the text if that leads
// there too, and may lie in the overlay.
std::optional<std::string> system_path_behind(int directory, const std::string& link,
                                              const struct stat& file) {
  if (!may_be_synthetic(file)) return std::nullopt;
  std::string text = link_target(directory, link);
  const auto named = text.starts_with('/') ? status_of(AT_FDCWD, text, false) : std::nullopt;
  const bool is_same = named && named->st_dev == file.st_dev && named->st_ino == file.st_ino;
  return is_same ? std::optional(std::move(text)) : std::nullopt;
}

class Walk {
 public:
  Walk(Thread& thread, int directory, bool follows)
      : thread_(thread), directory_(directory), follows_(follows) {}

  Resolution run(std::string path) {
    start(path);
    while (rest_.find_first_not_of('/') != std::string::npos && step()) {
    }
    // What is left is a final slash, or lies beyond the point where the kernel will fail.
    if (!rest_.empty() && !std::holds_alternative<overlay::Hidden>(file_)) file_ = {};
    return {is_rewritten_ ? here().host + rest_ : std::move(path), is_rewritten_, std::move(file_),
            std::move(here().place)};
  }

 private:
  struct Step {
    std::string host;  // from `directory_`
    SystemPath place;
    bool is_directory = true;
  };

  Step& here() { return steps_.back(); }

  void start(const std::string& path) {
    steps_ = {{"."}};
    const auto base = path.starts_with('/') ? std::nullopt : status_of(directory_, "", true);
    const auto text = base ? system_path_behind(AT_FDCWD, descriptor_link(directory_), *base) : std::nullopt;
    continue_with(!text ? path : path.empty() ? *text : fmt::format("{}/{}", *text, path));
  }

  void continue_with(const std::string& path) {
    if (path.starts_with('/')) steps_ = {{"/"}};
    rest_.insert(0, "/" + path);
  }

  std::string below_here(std::string_view name) {
    return fmt::format("{}/{}", here().host == "/" ? "" : here().host, name);
  }

  // Returns whether the walk goes on.
  bool step() {
    const size_t begin = rest_.find_first_not_of('/');
    const std::string name = rest_.substr(begin, rest_.find('/', begin) - begin);
    const bool is_dots = name == "." || name == "..";
    // A layer may have files below a directory that the host lacks.
    if (!here().is_directory && (is_dots || here().place.name.empty())) return false;
    rest_.erase(0, begin + name.size());
    file_ = {};
    if (name == "." && rest_.empty()) rest_ = "/";
    if (name == ".") return true;
    const bool is_below_root = here().place.name.find('/', 1) != std::string::npos;
    if (name == ".." && is_below_root) {
      steps_.pop_back();
      return true;
    }
    Step next{below_here(name)};
    if (name != ".." && !here().place.name.empty()) {
      next.place = place_of(name, next.host);
      file_ = look_up(next.place);
    }
    if (std::holds_alternative<overlay::Hidden>(file_)) return false;
    if (const auto* renamed = std::get_if<overlay::Renamed>(&file_)) {
      is_rewritten_ = true;
      return follow(renamed->name);
    }
    if (const auto* moved = std::get_if<overlay::Moved>(&file_)) {
      is_rewritten_ = true;
      next.host = moved->path.starts_with('/') ? moved->path : below_here(moved->path);
    }
    return enter(std::move(next));
  }

  bool follow(const std::string& target) {
    continue_with(target);
    if (++links_ <= kMaxLinks && !target.empty()) return true;
    is_rewritten_ = false;
    return false;
  }

  bool enter(Step next) {
    auto file = status_of(directory_, next.host, false);
    if (file && S_ISLNK(file->st_mode) && (follows_ || !rest_.empty())) {
      file_ = {};
      if (next.place.pid == 0) return follow(link_target(directory_, next.host));
      file = status_of(directory_, next.host, true);
      const auto text =
          file && !S_ISLNK(file->st_mode) ? system_path_behind(directory_, next.host, *file) : std::nullopt;
      if (text) return follow(*text);
      next.place = {};
    }
    next.is_directory = file && S_ISDIR(file->st_mode);
    if (next.place.name.empty()) next.place.name = root_name(next.host, file);
    steps_.push_back(std::move(next));
    return true;
  }

  // Empty unless `host` is the root of one of the two.
  std::string root_name(const std::string& host, const std::optional<struct stat>& file) const {
    if (host == "/proc" || host == "/sys") return host;
    if (!file || file->st_ino != kRootInode || !may_be_synthetic(*file)) return {};
    const bool is_relative = !host.starts_with('/') && directory_ != AT_FDCWD;
    const std::string path = is_relative ? fmt::format("{}/{}", descriptor_link(directory_), host) : host;
    struct statfs system {};
    sys::call(SYS_statfs, path.c_str(), &system);
    return system.f_type == PROC_SUPER_MAGIC ? "/proc" : system.f_type == SYSFS_MAGIC ? "/sys" : "";
  }

  SystemPath place_of(const std::string& name, const std::string& host) {
    SystemPath place = here().place;
    const int id = name.starts_with('0') ? 0 : parse_number<int>(name).value_or(0);
    if (id > 0 && place.name == "/proc") {
      const std::string sibling =
          fmt::format("{}self/task/{}", host.substr(0, host.size() - name.size()), id);
      return {std::string(kProcessDirectory), id, 0, status_of(directory_, sibling, false).has_value()};
    }
    if (id > 0 && place.name == "/proc/PID/task")
      return {std::string(kThreadDirectory), place.pid, id, place.is_own};
    place.name.append("/").append(name);
    return place;
  }

  VirtualFile look_up(const SystemPath& place) {
    const auto& layers = thread_.machine.overlay_layers;
    for (size_t i = layers.size(); i-- > 0;) {
      if (VirtualFile file = layers[i]->look_up(thread_, place); file.index() != 0) return file;
    }
    return look_up_proc_file(thread_, place);
  }

  Thread& thread_;
  int directory_;
  bool follows_;
  std::vector<Step> steps_;
  // Empty, or it starts with a slash.
  std::string rest_;
  VirtualFile file_;
  bool is_rewritten_ = false;
  int links_ = 0;
};

}  // namespace

std::string_view SystemPath::task_entry() const {
  const size_t start = (tid != 0 ? kThreadDirectory : kProcessDirectory).size() + 1;
  return pid != 0 && name.size() > start ? std::string_view(name).substr(start) : "";
}

Resolution resolve(Thread& thread, int directory, std::string path, bool follows) {
  return Walk(thread, directory, follows).run(std::move(path));
}

bool is_spelled_as_system_path(std::string_view path) {
  return path.starts_with("/proc/") || path.starts_with("/sys/");
}

bool may_be_overlaid(const struct stat& file) {
  return may_be_synthetic(file) || file.st_size == runtime_size();
}

bool may_meet_overlay(int directory, std::string path, bool follows) {
  for (bool is_whole = true;; is_whole = false) {
    if (const auto file = status_of(directory, path, false)) {
      if (!S_ISLNK(file->st_mode) || (is_whole && !follows)) return may_be_overlaid(*file);
      const auto target = status_of(directory, path, true);
      return !target || may_be_overlaid(*target);
    }
    if (path.empty() || path == "/") return false;
    const size_t slash = path.rfind('/');
    path.resize(slash == std::string::npos ? 0 : std::max<size_t>(slash, 1));
  }
}

}  // namespace skidless::guest
