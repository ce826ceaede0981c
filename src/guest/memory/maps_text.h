#pragma once

#include <string>
#include <string_view>

#include "guest/memory/areas.h"

namespace skidless::guest {

// The kernel's /proc/self/maps or smaps, less the runtime's own mappings.
std::string guest_maps(std::string_view text, Areas& areas, GuestRange stack, GuestRange vdso);

}  // namespace skidless::guest
