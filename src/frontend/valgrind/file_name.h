#pragma once

#include <string>

#include "base/result.h"

namespace skidless::valgrind {

// Fills in Valgrind's %p, %q{VARIABLE} and %%.
Result<std::string> file_name(std::string_view pattern, uint32_t pid);

}  // namespace skidless::valgrind
