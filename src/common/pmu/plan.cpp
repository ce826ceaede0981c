#include "common/pmu/plan.h"

#include <algorithm>
#include <bit>

namespace skidless::pmu {

using counts::Event;

void Plan::stop_at(Event event, uint64_t count, bool precise) {
  if (!watched_.has(event) || count < stops_[event]) stops_[event] = count;
  watched_.add(event);
  if (precise) precise_.add(event);
}

bool Plan::watches_other_events() const {
  counts::EventSet instructions;
  instructions.add(Event::Instructions);
  return (watched_.bits & ~instructions.bits) != 0;
}

Plan::Step Plan::next_step(const counts::Counts& now, const Brake& brake) const {
  Step step{UINT64_MAX};
  for (uint64_t left = watched_.bits; left != 0; left &= left - 1) {
    const auto event = static_cast<Event>(std::countr_zero(left));
    if (now[event] >= stops_[event]) return {0};
    const uint64_t distance = stops_[event] - now[event];
    // So many instructions cannot reach the stop. One more can reach it, but none after that has run.
    // There is no such number for a simulated event: a rep can miss without bound.
    const bool is_bounded = !counts::is_simulated(event);
    const uint64_t safe = is_bounded ? (distance - 1) / counts::max_per_instruction(event) : 0;
    const bool looks_first = precise_.has(event);
    const bool may_brake = brake && event != Event::Instructions && !(is_bounded && looks_first && safe == 0);
    if (may_brake && brake(event, stops_[event], distance)) continue;
    step.instructions = std::min(step.instructions, looks_first && safe != 0 ? safe : safe + 1);
    step.may_write_pebs_record |= looks_first && safe == 0;
  }
  return step;
}

}  // namespace skidless::pmu
