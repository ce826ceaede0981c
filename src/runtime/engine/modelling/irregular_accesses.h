// The accesses that translated code does not log: those of a rep, a gather, an xsave and the like.
#pragma once

#include "runtime/engine/engine.h"
#include "runtime/models/simulator.h"
#include "runtime/x86/vector_state.h"

namespace skidless::engine {

// For the instruction that has taken the thread from `before` to `after` and `vectors`.
void simulate_irregular_accesses(const Registers& before, const Registers& after, const VectorState& vectors,
                                 models::Simulator& simulator);

}  // namespace skidless::engine
