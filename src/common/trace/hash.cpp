#include "common/trace/hash.h"

#include <fmt/core.h>

// Otherwise xxHash is one more shared library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <memory>

#include "base/number.h"
#include "base/sys.h"

namespace skidless::trace {

std::string FileHash::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<FileHash> FileHash::parse(std::string_view hex) {
  constexpr size_t kHalf = 16;
  if (hex.size() != 2 * kHalf) return std::nullopt;
  const FileHash hash{leading_number<uint64_t>(hex.substr(0, kHalf), 16),
                      leading_number<uint64_t>(hex.substr(kHalf), 16)};
  return hash.hex() == hex ? std::optional(hash) : std::nullopt;
}

Result<FileHash, long> hash_of_file(int fd) {
  struct Work {
    XXH3_state_t state;
    std::array<std::byte, 60 * kKiB> piece;
  };
  const auto work = std::make_unique<Work>();
  XXH3_128bits_reset(&work->state);
  for (uint64_t offset = 0;;) {
    const long size = sys::call(SYS_pread64, fd, work->piece.data(), work->piece.size(), offset);
    if (size < 0) return size;
    if (size == 0) break;
    XXH3_128bits_update(&work->state, work->piece.data(), size);
    offset += size;
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&work->state);
  return FileHash{hash.high64, hash.low64};
}

}  // namespace skidless::trace
