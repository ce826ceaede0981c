#pragma once

#include <optional>
#include <string_view>

#include "runtime/x86/registers.h"

namespace skidless::inspect {

// The value of one of gdb's agent expressions. Nothing if it is malformed, endless or beyond us, or
// reads memory that is not there.
std::optional<uint64_t> evaluate(std::string_view bytecode, const x86::Registers& registers);

}  // namespace skidless::inspect
