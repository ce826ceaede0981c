#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/guest/memory/areas.h"

namespace skidless::guest {

// The kernel's /proc/PID/maps or smaps, with only the guest's part of each mapping, which may be empty.
std::string guest_maps(std::string_view text, GuestAddr vdso,
                       const std::function<GuestRange(GuestRange)>& guests_part);

struct MappedFile {
  uint64_t offset = 0;  // of the address that was asked for
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  std::string path;
  bool is_shared = false;
};

// What the kernel's /proc/self/maps says is mapped at `address`, if that is a file.
std::optional<MappedFile> file_mapped_at(std::string_view text, GuestAddr address);

}  // namespace skidless::guest
