// The same hash at twice the speed. This file alone is compiled for AVX2, so it shares no inline function.
#include <cstddef>
#include <cstdint>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace skidless {

uint64_t hash_with_avx2(const void* bytes, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace skidless
