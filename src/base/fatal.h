#pragma once

#include <string_view>

#include "base/result.h"

namespace skidless {

// Ends the process for a reason that the user can fix.
[[noreturn]] void exit_with(const Error& error);
[[noreturn]] void exit_without_allocating(std::string_view what);

// Ends the process for a fault of our own.
[[noreturn]] void internal_error(std::string_view what);

// Has each of the above tell `watchdog` first. It must not allocate.
void on_fatal_error(void (*watchdog)(std::string_view what));

}  // namespace skidless
