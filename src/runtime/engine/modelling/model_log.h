// Logs what the models of caches and branches need, in the form of runtime/models/log.h. A Cpu whose cache
// has this runs the models, and adds to its simulated events.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

class CodeCache;

Instrumentation& model_log();

// Adds the log, and the gates that a hold on `event` needs: see gates.h.
void add_gates_for(counts::Event event, CodeCache& cache);

}  // namespace skidless::engine
