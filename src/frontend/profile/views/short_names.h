// Makes the names of C++, Rust and Java fit a column. A width is in characters.
#pragma once

#include <string>
#include <string_view>

namespace skidless::profile {

size_t width_of(std::string_view text);
std::string cut_at_end(std::string_view text, size_t width);
std::string cut_at_start(std::string_view text, size_t width);

// Without the return type, and with nothing in its lists of arguments and template arguments.
std::string bare_name(std::string_view name);

// Gives up the innermost lists first, and the function's own name last.
std::string shortened(std::string_view name, size_t width);

}  // namespace skidless::profile
