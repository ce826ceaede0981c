#pragma once

#include <string>

#include "common/trace/records.h"

namespace skidless::trace {

// SIGINT, or SIG34.
std::string signal_name(uint32_t signal);
// "call", "signal" and so on.
std::string_view cause_name(Cause cause);
// The call's, the instruction's or the signal's name. Empty for the other causes.
std::string name_of(const Event& event);

}  // namespace skidless::trace
