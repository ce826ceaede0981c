// An instruction's own part of estimated-cycles.
#pragma once

#include <Zydis/DecoderTypes.h>

namespace skidless::x86 {

// In quarters of a cycle, if nothing misses.
int work_of(const ZydisDecodedInstruction& instruction, bool on_floats, bool loads, bool stores);

}  // namespace skidless::x86
