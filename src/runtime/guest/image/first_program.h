#pragma once

#include "runtime/guest/image/handoff.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Finds what the command that the user gave runs, as a shell would, and completes the handoff with
// it. A program that must run natively is started, and this does not return.
Result<> find_first_program(Thread& thread, Handoff& handoff, std::vector<std::string>& keeps_strings);

}  // namespace skidless::guest
