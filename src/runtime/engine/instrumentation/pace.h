// The budget of translated code is spent by weight. An instruction weighs 1, unless the code is paced
// by another event than instructions. Then a budget bounds that event too.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/engine/translator/check_limits.h"

namespace skidless::engine {

constexpr uint64_t weight_per_event(counts::Event pace) {
  return pace == counts::Event::Cycles ? 1 : kEventWeight;
}

// The code must have the tallies that the event needs.
class Pace final : public Instrumentation {
 public:
  explicit Pace(counts::Event event)
      : Instrumentation({.name = "pace", .rules_out_hot_traces = true}), event_(event) {}

  void weigh(Instruction& instruction) const override {
    if (event_ == counts::Event::Cycles) {
      instruction.weight = static_cast<uint8_t>(instruction.charge[counts::Tally::Cycle]);
      return;
    }
    counts::EventSet events;
    events.add(event_);
    const counts::TallySet tallies = counts::tallies_for(events);
    for (uint8_t tally = 0; tally < counts::kTallies; tally++) {
      if (tallies.has(counts::Tally{tally}) && instruction.charge.tallies[tally] != 0)
        instruction.weight = kEventWeight;
    }
  }

  // The budget is in the counter's upper bits.
  int32_t counter_increment(int32_t increment, const Charged& charged) const override {
    for (const Instruction& each : charged.block) increment += each.weight << counts::Slot::kCounterBits;
    return increment;
  }

 private:
  counts::Event event_;
};

}  // namespace skidless::engine
