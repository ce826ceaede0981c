#include "common/trace/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <charconv>
#include <filesystem>

#include "common/trace/file_store.h"

namespace skidless::trace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameLength = 64;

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
  const auto place = default_place();
  if (!place) return place.error();
  std::pair<fs::file_time_type, std::string> newest{fs::file_time_type::min(), ""};
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(*place, error)) {
    const auto time = fs::last_write_time(entry.path() / kManifestName, error);
    if (!error) newest = std::max(newest, {time, entry.path()});
  }
  if (!newest.second.empty()) return newest.second;
  return Error{.what = "there is no trace",
               .cause = fmt::format("'{}' holds none", place->string()),
               .remedy = "run `skidless record -- COMMAND` first, or name a trace's directory"};
}

std::optional<std::string_view> before_suffix(std::string_view name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

}  // namespace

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
  const auto found = path ? Result<std::string>(*path) : find_newest();
  if (!found) return found.error();
  Directory directory(*found);
  if (const auto opened = directory.open_top(); !opened) return opened.error();
  auto manifest = read_manifest(directory.top_.get(), directory.path_);
  if (!manifest) return manifest.error();
  directory.manifest_ = std::move(*manifest);
  auto summary = read_summary(directory.top_.get(), directory.path_);
  if (!summary) return summary.error();
  directory.summary_ = std::move(*summary);
  if (const auto opened = directory.open_data(); !opened) return opened.error();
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
    return !entry.first.ends_with(kEventsSuffix) && !entry.first.ends_with(kStoredSuffix);
  });
  // A process that gave up root has opened it up. A daemon may still need that.
  if (in_progress == 0) sys::call(SYS_fchmod, data_.get(), kPrivateDirectory);
  summary_ = std::move(summary);
  return write_summary(top_.get(), path_, *summary_);
}

void Directory::remove() {
  for (const auto& [name, size] : data_sizes()) sys::call(SYS_unlinkat, data_.get(), name.c_str(), 0);
  sys::call(SYS_unlinkat, top_.get(), kDataDirectory, AT_REMOVEDIR);
  for (const char* name : {kManifestName, kSummaryName}) sys::call(SYS_unlinkat, top_.get(), name, 0);
  sys::call(SYS_rmdir, path_.c_str());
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
    if (const auto hash = FileHash::parse(before_suffix(name, kStoredSuffix).value_or(""))) {
      contents.stored_files.push_back(*hash);
      contents.stored_bytes += size;
      continue;
    }
    contents.stream_bytes += size;
    StreamId id = 0;
    std::from_chars(name.data(), name.data() + name.size(), id);
    if (name == events_name(id)) contents.streams.push_back(id);
  }
  std::ranges::sort(contents.streams);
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
