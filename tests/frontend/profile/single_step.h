#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace skidless::test {

struct Stepped {
  uint64_t pc;
  uint8_t first_byte;
};

// Every instruction that a program runs natively, up to its exit. It must have no rep and no signal.
std::vector<Stepped> single_step(const std::string& program);

}  // namespace skidless::test
