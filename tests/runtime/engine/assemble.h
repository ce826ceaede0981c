#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace skidless::x86::test {

// Runs the GNU assembler. The text must need no relocation.
std::vector<uint8_t> assemble(std::string_view text);

}  // namespace skidless::x86::test
