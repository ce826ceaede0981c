#pragma once

#include <string_view>

#include "base/result.h"

namespace skidless {

// Ends the process for a reason that the user can fix.
[[noreturn]] void exit_with(const Error& error);

// Ends the process for a fault of our own.
[[noreturn]] void internal_error(std::string_view what);

}  // namespace skidless
