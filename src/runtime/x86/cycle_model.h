#pragma once

#include <Zydis/DecoderTypes.h>

namespace skidless::x86 {

// The `cycles` event. This is a model, the same on every CPU: docs/guide/events.md states it.
int modelled_cycles(const ZydisDecodedInstruction& instruction, bool loads, bool stores);

}  // namespace skidless::x86
