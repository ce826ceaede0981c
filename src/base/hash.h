#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace skidless {

// XXH3. Traces hold these, so they never change.
uint64_t hash_of(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace skidless
