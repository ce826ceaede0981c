// How far translated code can run past its budget.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/engine/engine.h"

namespace skidless::engine {

// These limits, and the length of a step, bound the instructions' weight as well as their number.
inline constexpr size_t kMaxFragmentInstructions = 64;
// A hot trace may be longer, and then checks at least that often.
inline constexpr size_t kMaxTraceInstructions = 224;
// A check may wait this many instructions for a place where the flags are dead, or for a call.
inline constexpr size_t kMaxCheckDelay = 16;
// Blocks this short may put their check off, and branch or return before it.
inline constexpr size_t kMaxPutOff = 8;
// A callee this short that only jumps on, as in a PLT, leaves its check to the jump's target.
inline constexpr size_t kMaxForwarderWeight = 2;
// From one check: the rest of a fragment, a check that is put off until a block that leaves it to a callee, a
// forwarder, a target that puts it off again, and the delay of the check that then comes.
inline constexpr uint64_t kMaxBetweenChecks =
    kMaxFragmentInstructions + 2 * (kMaxPutOff + kMaxCheckDelay + 1) + kMaxForwarderWeight;
// Under a pace, the weight of an instruction that is an event. Two do not fit in one step.
inline constexpr uint8_t kEventWeight = 9;
// The call among them may be an event.
inline constexpr uint64_t kMaxWeightBetweenChecks = kMaxBetweenChecks + kEventWeight;

}  // namespace skidless::engine
