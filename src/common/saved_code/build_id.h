#pragma once

#include <cstddef>
#include <span>

namespace skidless::saved_code {

// The linker's hash of this executable. Empty if it has none.
std::span<const std::byte> build_id();

}  // namespace skidless::saved_code
