// The budget of translated code is spent by weight. An instruction weighs 1, unless the code is paced
// by another event than instructions. Then a budget bounds that event too.
#pragma once

#include "common/counts/tally.h"

namespace skidless::x86 {

// The weight of an instruction that is an event. Two do not fit in one step.
inline constexpr uint8_t kEventWeight = 9;

constexpr uint64_t weight_per_event(counts::Event pace) {
  return pace == counts::Event::Cycles ? 1 : kEventWeight;
}

// `charge` is one instruction's, with the tallies that `pace` needs.
constexpr uint8_t weight_of(const counts::Charge& charge, counts::Event pace) {
  using counts::Tally;
  if (pace == counts::Event::Instructions) return 1;
  if (pace == counts::Event::Cycles) return static_cast<uint8_t>(charge[Tally::Cycle]);
  counts::EventSet events;
  events.add(pace);
  const counts::TallySet tallies = counts::tallies_for(events);
  for (uint8_t tally = 0; tally < counts::kTallies; tally++) {
    if (tallies.has(Tally{tally}) && charge.tallies[tally] != 0) return kEventWeight;
  }
  return 1;
}

}  // namespace skidless::x86
