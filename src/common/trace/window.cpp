#include "common/trace/window.h"

#include <fmt/core.h>
#include <unistd.h>

#include <map>

#include "base/read_all.h"

namespace skidless::trace {
namespace {

constexpr Epoch kMaxEpochsInWindow = 16;

struct StoredWindow {
  uint32_t version = kFormatVersion;
  Window window;
  uint64_t checksum = 0;

  uint64_t right_checksum() const {
    return hash_of(std::as_bytes(std::span(this, 1)).first(offsetof(StoredWindow, checksum)));
  }
};

}  // namespace

Result<Window> read_window(int directory) {
  const auto file = open_data_file(directory, kWindowName);
  if (!file && file.error() == -ENOENT) return Window{};
  if (!file)
    return damaged(kWindowName, fmt::format("it cannot be opened: {}", describe_errno(file.error())));
  StoredWindow stored;
  if (sys::call(SYS_pread64, file->get(), &stored, sizeof stored, 0) != sizeof stored)
    return damaged(kWindowName, "it is truncated");
  const Window& window = stored.window;
  if (stored.checksum != stored.right_checksum()) return damaged(kWindowName, "it fails its checksum");
  if (window.last == UINT32_MAX || window.last < window.first ||
      window.last - window.first >= kMaxEpochsInWindow)
    return damaged(kWindowName, "it names impossible epochs");
  return window;
}

long write_window(int directory, const Window& window) {
  StoredWindow stored{.window = window};
  stored.checksum = stored.right_checksum();
  const std::string partial = fmt::format("{}{}", kWindowName, kPartialSuffix);
  // A process that was killed may have left it.
  sys::call(SYS_unlinkat, directory, partial.c_str(), 0);
  const Fd file(create_data_file(directory, partial));
  const long error = file ? write_fully(file.get(), std::as_bytes(std::span(&stored, 1)), 0) : file.get();
  return error < 0 ? error : sys::call(SYS_renameat, directory, partial.c_str(), directory, kWindowName);
}

std::vector<std::string> names_in(int directory) {
  // Other processes share the position of the one that we were given.
  const Fd own(sys::call(SYS_openat, directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const int listed = own ? own.get() : directory;
  sys::call(SYS_lseek, listed, 0, SEEK_SET);
  std::vector<std::string> names;
  for_each_directory_entry(
      [&](char* buffer, size_t size) { return sys::call(SYS_getdents64, listed, buffer, size); },
      [&](const DirectoryEntry& entry) {
        if (entry.name != "." && entry.name != "..") names.emplace_back(entry.name);
      });
  return names;
}

void remove_epochs_before(int directory, Epoch first) {
  for (const std::string& name : names_in(directory)) {
    if (const auto file = StreamFile::parse(name); file && file->epoch < first)
      sys::call(SYS_unlinkat, directory, name.c_str(), 0);
  }
}

Result<std::vector<StreamId>> root_streams(int directory) {
  const auto window = read_window(directory);
  if (!window) return window.error();
  if (window->is_from_start()) return std::vector<StreamId>{0};
  std::map<StreamId, Epoch> first_epochs;
  for (const std::string& name : names_in(directory)) {
    const auto file = StreamFile::parse(name);
    if (!file || file->kind != StreamFile::Kind::Events || file->epoch < window->first ||
        file->epoch > window->last)
      continue;
    Epoch& first = first_epochs.emplace(file->id, file->epoch).first->second;
    first = std::min(first, file->epoch);
  }
  std::vector<StreamId> roots;
  for (const auto& [id, epoch] : first_epochs) {
    if (open_data_file(directory, StreamFile{id, epoch, StreamFile::Kind::Snapshot}.name()))
      roots.push_back(id);
  }
  return roots;
}

}  // namespace skidless::trace
