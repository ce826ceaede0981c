// Tells the user's code from libraries, by where it comes from. It is a guess, which changes no count.
#pragma once

#include <string>
#include <vector>

#include "frontend/profile/profile.h"

namespace skidless::profile {

// Overrides the guess for the functions that have one of these texts in their name, source or object.
struct Ownership {
  std::vector<std::string> own;
  std::vector<std::string> library;  // these win
};

// By FunctionId.
std::vector<bool> find_own_functions(const Names& names, const Ownership& ownership);

}  // namespace skidless::profile
