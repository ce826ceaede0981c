#pragma once

#include "frontend/profile/modules.h"
#include "frontend/profile/profile.h"

namespace skidless::profile {

enum class Detail : uint8_t { Functions, Declarations, Lines };

// With Detail::Functions, debug information is not read. Only with Detail::Lines does anything count as
// inlined.
Names name_addresses(const CallTree& tree, const Modules& modules, Detail detail);

}  // namespace skidless::profile
