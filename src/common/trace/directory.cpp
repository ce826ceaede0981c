#include "common/trace/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "common/trace/file_store.h"
#include "common/trace/pack.h"

namespace skidless::trace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameLength = 64;
constexpr const char* kSharedName = ".shared";

Result<fs::path> default_place() {
  // The XDG specification has relative paths ignored.
  if (const char* data = getenv("XDG_DATA_HOME"); data != nullptr && data[0] == '/')
    return fs::path(data) / "skidless";
  if (const char* home = getenv("HOME"); home != nullptr && home[0] != '\0')
    return fs::path(home) / ".local/share/skidless";
  return Error{.what = "cannot find the place for traces",
               .cause = "neither XDG_DATA_HOME nor HOME is set",
               .remedy = "set one, or name the trace's directory"};
}

Error cannot_create(const std::string& path, long error) {
  return {.what = fmt::format("cannot make the trace '{}'", path),
          .cause = describe_errno(error),
          .remedy = "name a new directory in a place that you may write to, with -o"};
}

void make_parents(const fs::path& path) {
  fs::path made;
  for (const fs::path& part : path) sys::call(SYS_mkdir, (made /= part).c_str(), kPrivateDirectory);
}

Result<std::string> make_numbered(std::string_view program) {
  const auto place = default_place();
  if (!place) return place.error();
  make_parents(*place);
  std::string name(program.substr(program.rfind('/') + 1, kMaxNameLength));
  std::ranges::replace_if(
      name, [](unsigned char c) { return isalnum(c) == 0 && c != '+' && c != '_'; }, '-');
  for (int number = 0;; number++) {
    const std::string path = *place / fmt::format("{}-{}", name, number);
    const long error = sys::call(SYS_mkdir, path.c_str(), kPrivateDirectory);
    if (error == 0) return path;
    if (error != -EEXIST) return cannot_create(path, error);
  }
}

Result<std::string> make_named(const std::string& path) {
  const long error = sys::call(SYS_mkdir, path.c_str(), kPrivateDirectory);
  if (error == 0) return path;
  if (error != -EEXIST) return cannot_create(path, error);
  if (std::error_code ignored; fs::is_directory(path, ignored) && fs::is_empty(path, ignored)) return path;
  return Error{.what = fmt::format("cannot make the trace '{}'", path),
               .cause = "it exists, and skidless overwrites nothing",
               .remedy = "name another directory, or remove this one"};
}

Result<std::string> find_newest() {
  const auto paths = Directory::list();
  if (!paths) return paths.error();
  if (!paths->empty()) return paths->back();
  return Error{.what = "there is no trace",
               .cause = fmt::format("'{}' holds none", default_place()->string()),
               .remedy = "run `skidless record -- COMMAND` first, or name a trace's directory"};
}

std::string find_named(const std::string& name) {
  const auto place = default_place();
  std::error_code ignored;
  if (!place || name.empty() || name.find('/') != std::string::npos || fs::exists(name, ignored)) return name;
  return fs::exists(*place / name, ignored) ? (*place / name).string() : name;
}

}  // namespace

long remove_trace(int top, const std::string& path) {
  for (const char* part : {kKeptDirectory, kDataDirectory}) {
    const Fd files(sys::call(SYS_openat, top, part, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
    for (const std::string& name : names_in(files.get()))
      sys::call(SYS_unlinkat, files.get(), name.c_str(), 0);
    const long error = sys::call(SYS_unlinkat, top, part, AT_REMOVEDIR);
    if (error < 0 && error != -ENOENT) return error;
  }
  for (const char* name : {kSummaryName, kManifestName}) sys::call(SYS_unlinkat, top, name, 0);
  return sys::call(SYS_rmdir, path.c_str());
}

Result<std::vector<std::string>> Directory::list() {
  const auto place = default_place();
  if (!place) return place.error();
  std::set<std::pair<fs::file_time_type, std::string>> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(*place, error)) {
    const auto time = fs::last_write_time(entry.path() / kManifestName, error);
    if (!error) found.emplace(time, entry.path());
  }
  std::vector<std::string> paths;
  paths.reserve(found.size());
  for (const auto& [time, path] : found) paths.push_back(path);
  return paths;
}

Result<> Directory::remove_named(const std::string& name) {
  Directory directory(find_named(name));
  if (auto opened = directory.open_top(); !opened) return opened;
  const std::string what = fmt::format("cannot remove '{}'", directory.path_);
  if (!open_data_file(directory.top_.get(), kManifestName)) {
    return Error{.what = what,
                 .cause = fmt::format("it is not a trace: it has no {}", kManifestName),
                 .remedy = "name one that `skidless trace list` shows"};
  }
  std::error_code ignored;
  const long error = remove_trace(directory.top_.get(), fs::canonical(directory.path_, ignored));
  if (error == 0) return {};
  return Error{.what = what, .cause = describe_errno(error), .remedy = "remove what is left there yourself"};
}

SharedFiles Directory::shared_files() const {
  const auto place = default_place();
  if (!place || place->is_relative()) return {};
  make_parents(*place);
  return SharedFiles::open(*place / kSharedName, data_.get());
}

void Directory::prune_shared_files() {
  if (const auto place = default_place()) SharedFiles::prune(*place / kSharedName);
}

Result<> Directory::pack(const std::string& path) const { return trace::pack(top_.get(), data_.get(), path); }

Result<std::string> Directory::reserve(const std::optional<std::string>& path, std::string_view program) {
  auto made = path ? make_named(*path) : make_numbered(program);
  const long error = made ? sys::call(SYS_chmod, made->c_str(), kPrivateDirectory) : 0;
  return error < 0 ? cannot_create(*made, error) : made;
}

Result<> Directory::move(const std::string& from, const std::string& to) {
  for (const char* name : {kDataDirectory, kSummaryName, kManifestName}) {
    const long error = sys::call(SYS_rename, (fs::path(from) / name).c_str(), (fs::path(to) / name).c_str());
    if (error < 0) return cannot_create(to, error);
  }
  return {};
}

Result<Directory> Directory::create(const std::optional<std::string>& path, std::string_view program,
                                    Manifest manifest) {
  const auto made = reserve(path, program);
  if (!made) return made.error();
  Directory directory(*made);
  directory.manifest_ = std::move(manifest);

  if (const auto opened = directory.open_top(); !opened) return opened.error();
  // Of two recordings into one empty directory, only one gets past this.
  if (const long error = sys::call(SYS_mkdirat, directory.top_.get(), kDataDirectory, kPrivateDirectory);
      error < 0)
    return cannot_create(*made, error);
  sys::call(SYS_fchmodat, directory.top_.get(), kDataDirectory, kPrivateDirectory);
  Result<> done = directory.open_data();
  if (done) done = write_manifest(directory.top_.get(), directory.path_, directory.manifest_);
  if (done) return directory;
  directory.remove();
  return done.error();
}

Result<Directory> Directory::open(const std::optional<std::string>& path) {
  const auto found = path ? find_named(*path) : find_newest();
  if (!found) return found.error();
  Directory directory(*found);
  if (std::error_code ignored; fs::is_regular_file(*found, ignored)) {
    auto unpacked = unpack(*found);
    if (!unpacked) return unpacked.error();
    directory.top_ = std::move(unpacked->top);
    directory.lease_ = std::move(unpacked->lease);
  } else if (const auto opened = directory.open_top(); !opened) {
    return opened.error();
  }
  auto manifest = read_manifest(directory.top_.get(), directory.path_);
  if (!manifest) return manifest.error();
  directory.manifest_ = std::move(*manifest);
  auto summary = read_summary(directory.top_.get(), directory.path_);
  if (!summary) return summary.error();
  directory.summary_ = std::move(*summary);
  if (const auto opened = directory.open_data(); !opened) return opened.error();
  const auto window = read_window(directory.data());
  if (!window) return window.error();
  directory.window_ = *window;
  if (const auto whole = directory.check_sizes(); !whole) return whole.error();
  return directory;
}

Result<> Directory::open_top() {
  top_ = Fd(sys::call(SYS_open, path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (top_) return {};
  return Error{.what = fmt::format("cannot open the trace '{}'", path_),
               .cause = describe_errno(top_.get()),
               .remedy = "name a directory that `skidless record` wrote, as the user who recorded it"};
}

Result<> Directory::open_data() {
  data_ =
      Fd(sys::call(SYS_openat, top_.get(), kDataDirectory, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
  if (data_) return {};
  return Error{.what = fmt::format("cannot open the trace's directory '{}/{}'", path_, kDataDirectory),
               .cause = describe_errno(data_.get()),
               .remedy = "copy the whole trace again, with no symbolic links"};
}

std::map<std::string, uint64_t> Directory::data_sizes() const {
  std::map<std::string, uint64_t> sizes;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fmt::format("/proc/self/fd/{}", data_.get()), ignored)) {
    const std::string name = entry.path().filename();
    struct stat status {};
    if (fstatat(data_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) sizes[name] = status.st_size;
  }
  return sizes;
}

Result<> Directory::check_sizes() const {
  if (!summary_) return {};
  const std::map<std::string, uint64_t> sizes = data_sizes();
  for (const auto& [name, size] : summary_->sizes) {
    // A daemon may have gone on to later epochs. Reading a stream shows which stored files it needs.
    const auto file = StreamFile::parse(name);
    if (file ? file->epoch < window_.first : !window_.is_from_start() && !sizes.contains(name)) continue;
    const auto found = sizes.find(name);
    if (found == sizes.end()) return damaged(name, "it is missing");
    if (found->second < size)
      return damaged(name, fmt::format("it is truncated: it has {} of {} bytes", found->second, size));
  }
  return {};
}

Result<> Directory::finish(Summary summary) {
  summary.sizes = data_sizes();
  const size_t in_progress = std::erase_if(summary.sizes, [](const auto& entry) {
    const auto file = StreamFile::parse(entry.first);
    return file ? file->kind == StreamFile::Kind::Tail
                : !stored_hash(entry.first) && entry.first != kWindowName;
  });
  // A process that gave up root has opened it up. A daemon may still need that.
  if (in_progress == 0) sys::call(SYS_fchmod, data_.get(), kPrivateDirectory);
  summary_ = std::move(summary);
  return write_summary(top_.get(), path_, *summary_);
}

std::string Directory::why_it_ends_early(bool first_is_cut_short) const {
  if (!summary_) return "the recorder was killed, ran out of space, or is still running";
  if (!summary_->failure.empty())
    return fmt::format("the recorder could not write any more ({})", printable(summary_->failure));
  if (!summary_->killed_for.empty())
    return fmt::format("the hunt killed the program at a {}", printable(summary_->killed_for));
  return first_is_cut_short ? "the program was killed" : "";
}

Directory::Contents Directory::contents() const {
  Contents contents;
  for (const auto& [name, size] : data_sizes()) {
    if (const auto hash = stored_hash(name)) {
      contents.stored_files.push_back(*hash);
      contents.stored_bytes += size;
      continue;
    }
    contents.stream_bytes += size;
    const auto file = StreamFile::parse(name);
    if (file && file->kind == StreamFile::Kind::Events && file->epoch >= window_.first)
      contents.streams.push_back(file->id);
  }
  std::ranges::sort(contents.streams);
  contents.streams.erase(std::unique(contents.streams.begin(), contents.streams.end()),
                         contents.streams.end());
  std::ranges::sort(contents.stored_files);
  return contents;
}

Result<> Directory::verify_stored_files() const {
  for (const FileHash& hash : contents().stored_files) {
    if (auto verified = verify_stored_file(data_.get(), hash); !verified) return verified;
  }
  return {};
}

}  // namespace skidless::trace
