// What each *_fuzzer.cpp defines for driver.cpp.
#pragma once

#include <string>
#include <vector>

namespace skidless::fuzz {

// Valid inputs, which the driver mutates.
std::vector<std::string> seeds();
// Returns whether the input was accepted. It must not crash, and calls `require` for what else must hold.
bool try_input(std::string_view input);

void require(bool holds, const char* what);

}  // namespace skidless::fuzz
