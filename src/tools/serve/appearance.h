// How the machine looks to a client that searches for a PMU.
#pragma once

#include <optional>
#include <string>

#include "base/units.h"
#include "x86/registers.h"

namespace skidless::serve {

// The file that stands in for the one at the guest's `path`, if there is one.
std::optional<std::string> stand_in_path(GuestAddr path);

// Answers cpuid where the model that we show differs from the host's.
bool show_cpu_model(x86::Registers& registers);

}  // namespace skidless::serve
