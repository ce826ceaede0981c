#include "runtime/tools/record/descriptors.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include "runtime/tools/record/objects.h"

namespace skidless::record {
namespace {

using trace::Channel;

Descriptor::Kind kind_of_file(int fd, const struct stat& status) {
  using enum Descriptor::Kind;
  const mode_t mode = status.st_mode & 07777;
  if (status.st_size != 0 || major(status.st_dev) != 0 || (mode != 0600 && mode != 0444)) return File;
  std::array<char, 64> link{};
  sys::call(SYS_readlink, fmt::format("/proc/thread-self/fd/{}", fd).c_str(), link.data(), link.size() - 1);
  const std::string_view path = link.data();
  if (!path.starts_with("/proc/")) return File;
  return path.ends_with("/mem") ? ProcessMemory : path.ends_with("/stat") ? TaskStat : File;
}

}  // namespace

Descriptor Descriptors::look_up(int fd) const {
  struct stat status {};
  if (sys::call(SYS_fstat, fd, &status) < 0) return {};
  Descriptor found{.kind = Descriptor::Kind::Other, .id = id_of(status)};
  if (S_ISDIR(status.st_mode)) found.kind = Descriptor::Kind::Directory;
  if (S_ISREG(status.st_mode)) found.kind = kind_of_file(fd, status);
  // A program that opens /dev/null does not mean its stdout, even if that is where stdout goes.
  if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)) return found;
  const auto& [out, err] = session_->printed;
  if (found.id == out) found.channel = Channel::Out;
  if (found.id == err && (found.id != out || fd == STDERR_FILENO)) found.channel = Channel::Err;
  return found;
}

Descriptor Descriptors::at(uint64_t fd) {
  const Descriptor known = get(fd);
  if (known && !may_be_stale()) return known;
  const Descriptor found = look_up(static_cast<int>(fd));
  if (known && known.id == found.id) return known;
  set(fd, found);
  return found;
}

void Descriptors::save_channels(std::span<uint32_t> words) const {
  std::ranges::fill(words, 0);
  for (size_t fd = 0, used = 0; fd < size() && used < words.size(); fd++) {
    if (get(fd).channel != Channel::None) words[used++] = fd << 2 | static_cast<uint32_t>(get(fd).channel);
  }
}

void Descriptors::restore_channels(std::span<const uint32_t> words) {
  for (const uint32_t word : words) {
    if (word != 0) assume_channel(static_cast<int>(word >> 2), static_cast<Channel>(word & 3));
  }
}

void Descriptors::assume_standard_channels() {
  assume_channel(STDOUT_FILENO, Channel::Out);
  assume_channel(STDERR_FILENO, Channel::Err);
}

void Descriptors::assume_channel(int fd, Channel channel) {
  Descriptor found = look_up(fd);
  if (!found || found.id != session_->printed[channel == Channel::Err ? 1 : 0]) return;
  found.channel = channel;
  set(fd, found);
}

}  // namespace skidless::record
