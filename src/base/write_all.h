#pragma once

#include <cerrno>
#include <cstdint>
#include <span>

#include "base/sys.h"

namespace skidless {

// Returns 0 or a negated errno.
inline long write_all_at(int fd, std::span<const std::byte> bytes, uint64_t offset) {
  while (!bytes.empty()) {
    const long written = sys::call(SYS_pwrite64, fd, bytes.data(), bytes.size(), offset);
    if (written == -EINTR) continue;
    if (written <= 0) return written == 0 ? -ENOSPC : written;
    bytes = bytes.subspan(written);
    offset += written;
  }
  return 0;
}

}  // namespace skidless
