#pragma once

#include "frontend/profile/modules.h"

namespace skidless::profile {

// The call chain of a sample that has registers and a copy of the stack, as far as the copy reaches.
void unwind(const perf::Sample& sample, const AddressMap& map, const Modules& modules,
            std::vector<GuestAddr>& chain);

}  // namespace skidless::profile
