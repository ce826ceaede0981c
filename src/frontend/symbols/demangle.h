#pragma once

#include <string>
#include <string_view>

namespace skidless::symbols {

// Whether it starts as the symbols of C++ and Rust do.
bool is_mangled(std::string_view name);

// Rust's hashes are left out, since they change from build to build. Any other name than a mangled one
// stays as it is, less a symbol version.
std::string demangled(std::string_view name);

}  // namespace skidless::symbols
