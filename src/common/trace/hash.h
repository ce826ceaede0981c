// XXH3, for the names of stored files.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace skidless::trace {

struct FileHash {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string hex() const;
  static std::optional<FileHash> parse(std::string_view hex);
  auto operator<=>(const FileHash&) const = default;
};

// Of all that the file holds, or an errno.
Result<FileHash, long> hash_of_file(int fd);

}  // namespace skidless::trace
