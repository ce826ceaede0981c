#pragma once

#include <string>
#include <string_view>

namespace skidless::symbols {

// Any other name than a mangled C++ one stays as it is, less a symbol version.
std::string demangled(std::string_view name);

}  // namespace skidless::symbols
