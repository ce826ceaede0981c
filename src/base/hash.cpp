#include "base/hash.h"

// Otherwise xxHash is one more shared library.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace skidless {

uint64_t hash_with_avx2(const void* bytes, size_t size, uint64_t seed);

uint64_t hash_of(std::span<const std::byte> bytes, uint64_t seed) {
  if (bytes.size() > XXH3_MIDSIZE_MAX && __builtin_cpu_supports("avx2") != 0)
    return hash_with_avx2(bytes.data(), bytes.size(), seed);
  return bytes.empty() ? seed : XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace skidless
