#include "runtime/engine/instrumentation/tallies.h"

namespace skidless::engine {

// A packed tally is in the counter's lowest bits.
int32_t Tallies::counter_increment(int32_t increment, const Charged& charged) const {
  return packed_ ? (increment << counts::Slot::kCounterBits) + charged.charge[*packed_] : increment;
}

counts::Charge Tallies::in_memory(counts::Charge charge) const {
  if (packed_) charge[*packed_] = 0;
  return charge;
}

bool Tallies::adds_in_memory(const Charged& charged) const {
  return in_memory(charged.charge).tallies != counts::Charge{}.tallies;
}

void Tallies::emit_charge(const Site& site, const Charged& charged, bool flags_are_dead) {
  if (!adds_in_memory(charged)) return;
  const auto tallies = in_memory(charged.charge).tallies;
  const size_t stripe = stripe_++ % counts::Slot::kStripes;
  for (size_t tally = 0; tally < counts::kTallies; tally++) {
    const size_t offset = offsetof(counts::Slot, tallies) + 8 * (tally * counts::Slot::kStripes + stripe);
    if (tallies[tally] != 0) site.out.add_to({static_cast<int32_t>(offset)}, tallies[tally], flags_are_dead);
  }
}

// The next charge makes up for it.
void Tallies::emit_not_taken(const Site& site) {
  if (counts_fall_throughs_) site.out.place().ahead[counts::Tally::FallThrough] = -1;
}

}  // namespace skidless::engine
