#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "program.h"

namespace skidless::engine::test {

struct Ingredients {
  bool faults = false;
  Code code = Code::ReadOnly;  // writable code rewrites itself
  uint32_t rounds = 3;         // the later ones run in linked code
};

// The text of a Program that ends. Each seed makes one statement, so dropping seeds shrinks it.
std::string generate_program(std::span<const uint64_t> seeds, const Ingredients& ingredients);

}  // namespace skidless::engine::test
