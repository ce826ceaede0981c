// A replay process under a debugger. It does what the front end asks, and its forks are the checkpoints.
//
//     skidless-runtime inspect SHM_FD
//
// The tracing state's descriptor is its channel to the front end.
#pragma once

#include <optional>
#include <span>

#include "runtime/guest/machine.h"

namespace skidless::inspect {

// The shared memory's descriptor, if the command line is the above.
std::optional<int> parse_launch(std::span<char*> command_line);

[[noreturn]] void obey(guest::Machine& machine);

}  // namespace skidless::inspect
