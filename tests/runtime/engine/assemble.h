#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace skidless::engine::test {

// Runs the GNU assembler. The text must need no relocation.
std::vector<uint8_t> assemble(std::string_view text);

}  // namespace skidless::engine::test
