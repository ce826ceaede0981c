// What translated code adds up, besides instructions. Every event is a sum of these.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "common/counts/event.h"

namespace skidless::counts {

enum class Tally : uint8_t {
  Branch,
  Conditional,
  Call,
  Return,
  Indirect,
  Load,
  Store,
  // A taken branch leaves no place to count on, so taken = all - fallen through.
  FallThrough,
  Cycle,
  Work,  // see kWorkPerCycle
};
inline constexpr size_t kTallies = static_cast<size_t>(Tally::Work) + 1;

using TallySet = EnumSet<Tally>;

constexpr TallySet tallies_for(EventSet events) {
  TallySet tallies;
  if (events.has(Event::Branches) || events.has(Event::TakenBranches)) tallies.add(Tally::Branch);
  if (events.has(Event::ConditionalBranches)) tallies.add(Tally::Conditional);
  if (events.has(Event::Calls)) tallies.add(Tally::Call);
  if (events.has(Event::Returns)) tallies.add(Tally::Return);
  if (events.has(Event::IndirectBranches)) tallies.add(Tally::Indirect);
  if (events.has(Event::TakenBranches)) tallies.add(Tally::FallThrough);
  if (events.has(Event::Loads)) tallies.add(Tally::Load);
  if (events.has(Event::Stores)) tallies.add(Tally::Store);
  if (events.has(Event::Cycles)) tallies.add(Tally::Cycle);
  if (events.has(Event::EstimatedCycles)) tallies.add(Tally::Work);
  return tallies;
}

// The one that shares the instruction counter's register, and so costs no code: see Slot::counter. It must
// grow by at most 1 with each instruction.
constexpr std::optional<Tally> packed_tally(TallySet tallies, Event pace) {
  const auto first = static_cast<Tally>(std::countr_zero(tallies.bits));
  return first < Tally::FallThrough && pace == Event::Instructions ? std::optional(first) : std::nullopt;
}

// What a few instructions add to the counts. It can be negative.
struct Charge {
  int16_t instructions = 0;
  std::array<int16_t, kTallies> tallies{};

  int16_t& operator[](Tally tally) { return tallies[static_cast<size_t>(tally)]; }
  int16_t operator[](Tally tally) const { return tallies[static_cast<size_t>(tally)]; }

  Charge& operator+=(const Charge& other) {
    instructions = static_cast<int16_t>(instructions + other.instructions);
    for (size_t i = 0; i < kTallies; i++) tallies[i] = static_cast<int16_t>(tallies[i] + other.tallies[i]);
    return *this;
  }
  Charge& operator-=(const Charge& other) {
    instructions = static_cast<int16_t>(instructions - other.instructions);
    for (size_t i = 0; i < kTallies; i++) tallies[i] = static_cast<int16_t>(tallies[i] - other.tallies[i]);
    return *this;
  }
  Charge operator-() const { return Charge{} -= *this; }
  bool operator==(const Charge&) const = default;
};

}  // namespace skidless::counts
