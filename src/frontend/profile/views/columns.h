// Rows of numbers, functions and places, laid out to fit a width.
#pragma once

#include <string>
#include <vector>

#include "frontend/profile/views/views.h"

namespace skidless::profile {

struct TextRow {
  std::vector<std::string> numbers;
  FunctionId function = 0;
  std::string place;
  std::string indent;
  std::optional<FunctionId> callee;
};

// The titles of the numbers come first. Then those of the function, the place and perhaps the callee.
std::string in_columns(const Selection& selection, const std::vector<std::string>& titles,
                       const std::vector<TextRow>& rows);

std::string name_within(const Function& function, size_t width);
// The frame's file and line, or else its function's object.
std::string place_of(const Frame& frame, const Names& names);
std::string place_of(FunctionId function, const Names& names);

}  // namespace skidless::profile
