// What translated code adds up, besides instructions. Every event is a sum of these.
#pragma once

#include <array>
#include <cstdint>

#include "common/counts/event.h"

namespace skidless::counts {

enum class Tally : uint8_t {
  Conditional,
  Jump,
  Call,
  Return,
  // A taken branch leaves no place to count on, so taken = all - fallen through.
  FallThrough,
  Load,
  Store,
  Cycle,
  // A fall-through and the branch after it, so that a block needs one update and not two.
  FallThroughAndConditional,
  FallThroughAndJump,
  FallThroughAndCall,
  FallThroughAndReturn,
};
inline constexpr size_t kPlainTallies = static_cast<size_t>(Tally::Cycle) + 1;
inline constexpr size_t kTallies = static_cast<size_t>(Tally::FallThroughAndReturn) + 1;
inline constexpr std::array kBranchTallies{Tally::Conditional, Tally::Jump, Tally::Call, Tally::Return};

constexpr Tally with_fall_through(Tally branch) {
  return static_cast<Tally>(kPlainTallies + static_cast<size_t>(branch));
}

using TallySet = EnumSet<Tally>;

constexpr TallySet tallies_for(EventSet events) {
  TallySet tallies;
  const bool all_branches = events.has(Event::Branches) || events.has(Event::TakenBranches);
  if (all_branches || events.has(Event::ConditionalBranches)) tallies.add(Tally::Conditional);
  if (all_branches) tallies.add(Tally::Jump);
  if (all_branches || events.has(Event::Calls)) tallies.add(Tally::Call);
  if (all_branches || events.has(Event::Returns)) tallies.add(Tally::Return);
  if (events.has(Event::TakenBranches)) tallies.add(Tally::FallThrough);
  if (events.has(Event::Loads)) tallies.add(Tally::Load);
  if (events.has(Event::Stores)) tallies.add(Tally::Store);
  if (events.has(Event::Cycles)) tallies.add(Tally::Cycle);
  return tallies;
}

// What a few instructions add to the counts. It can be negative.
struct Charge {
  int16_t instructions = 0;
  std::array<int16_t, kPlainTallies> tallies{};

  int16_t& operator[](Tally tally) { return tallies[static_cast<size_t>(tally)]; }
  int16_t operator[](Tally tally) const { return tallies[static_cast<size_t>(tally)]; }

  Charge& operator+=(const Charge& other) {
    instructions = static_cast<int16_t>(instructions + other.instructions);
    for (size_t i = 0; i < kPlainTallies; i++)
      tallies[i] = static_cast<int16_t>(tallies[i] + other.tallies[i]);
    return *this;
  }
  Charge& operator-=(const Charge& other) {
    instructions = static_cast<int16_t>(instructions - other.instructions);
    for (size_t i = 0; i < kPlainTallies; i++)
      tallies[i] = static_cast<int16_t>(tallies[i] - other.tallies[i]);
    return *this;
  }
  Charge operator-() const { return Charge{} -= *this; }
  bool operator==(const Charge&) const = default;
};

}  // namespace skidless::counts
