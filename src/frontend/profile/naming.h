#pragma once

#include "frontend/profile/modules.h"
#include "frontend/profile/profile.h"

namespace skidless::profile {

enum class Detail : uint8_t { Functions, Lines };

// With Detail::Functions, debug information is not read, and nothing counts as inlined.
Names name_addresses(const CallTree& tree, const Modules& modules, Detail detail);

}  // namespace skidless::profile
