#pragma once

#include "runtime/engine/cache/code_cache.h"
#include "runtime/engine/instrumentation/floating_point_counter.h"
#include "runtime/engine/modelling/model_log.h"

namespace skidless::engine {

// From now on, the cache's code counts these too. That may empty it, so the caller must not be present.
inline void count_events(counts::EventSet events, CodeCache& cache) {
  cache.require({.tallies = counts::tallies_for(events)});
  if (counts::needs_models(events)) cache.add_once(model_log());
  if (counts::needs_floating_point(events)) cache.add_once(floating_point_counter());
}

}  // namespace skidless::engine
