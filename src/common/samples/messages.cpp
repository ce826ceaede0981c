#include "common/samples/messages.h"

#include <sys/stat.h>

#include "base/serialize.h"
#include "base/sys.h"

namespace skidless::samples {

std::optional<FileVersion> FileVersion::of(int fd) {
  struct stat status {};
  if (sys::call(SYS_fstat, fd, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileVersion{status.st_ino, status.st_size,
                     status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void encode(const Message& message, std::vector<std::byte>& bytes) { serialize::encode(bytes, message); }

bool decode(std::span<const std::byte> bytes, Message& message) {
  return serialize::decode(bytes, message) && bytes.empty();
}

}  // namespace skidless::samples
