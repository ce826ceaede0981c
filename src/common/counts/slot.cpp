#include "common/counts/slot.h"

#include <emmintrin.h>

#include <algorithm>
#include <numeric>

namespace skidless::counts {
namespace {

// The counter starts out with so many of a packed tally's bits, which leaves it room to grow.
constexpr int kPackedBits = Slot::kCounterBits - 1;
static_assert(2 * Slot::kMaxBudget <= uint64_t{1} << (kPackedBits - 1));

}  // namespace

// For the packed tally, the stripe is only near the truth, and the counter has the exact low bits.
uint64_t Slot::first_stripe(size_t tally) const {
  const uint64_t stored = tallies[tally][0];
  if (static_cast<int64_t>(tally) + 1 != packed) return stored;
  constexpr int kUnused = 64 - kPackedBits;
  return stored + static_cast<uint64_t>(static_cast<int64_t>((counter - stored) << kUnused) >> kUnused);
}

void Slot::set_counter(int64_t value, std::optional<Tally> to_pack) {
  if (packed != 0) tallies[packed - 1][0] = first_stripe(packed - 1);
  int64_t high = (static_cast<int64_t>(retired().raw) - instructions_in(value)) << 8;
  if (to_pack) {
    const auto tally = static_cast<uint8_t>(*to_pack);
    value = value << kCounterBits | static_cast<int64_t>(tallies[tally][0] % (1 << kPackedBits));
    high |= tally + 1;
  }
  asm volatile("movaps %0, (%1)" : : "x"(_mm_set_epi64x(high, value)), "r"(this) : "memory");
}

void Slot::add(const Charge& charge) {
  base += charge.instructions;
  if (charge.tallies == Charge{}.tallies) return;
  for (size_t i = 0; i < kTallies; i++) tallies[i][1] += static_cast<uint64_t>(int64_t{charge.tallies[i]});
}

void Slot::set_name(std::string_view text) {
  name = {};
  text.copy(name.data(), name.size() - 1);
}

uint64_t Slot::sum(Tally tally) const {
  const auto& stripes = tallies[static_cast<size_t>(tally)];
  return std::accumulate(stripes.begin() + 1, stripes.end(), first_stripe(static_cast<size_t>(tally)));
}

void Slot::round_work_down() {
  Counts kept = fine_collected();
  kept[Event::EstimatedCycles] -= kept[Event::EstimatedCycles] % kWorkPerCycle;
  tallies[static_cast<size_t>(Tally::Work)][1] -= sum(Tally::Work) % kWorkPerCycle;
  set_collection(kept, is_paused());
}

Counts Slot::counts() const {
  Counts counts;
  counts[Event::Instructions] = retired().raw;
  counts[Event::Branches] = sum(Tally::Branch);
  counts[Event::ConditionalBranches] = sum(Tally::Conditional);
  counts[Event::TakenBranches] = counts[Event::Branches] - sum(Tally::FallThrough);
  counts[Event::Calls] = sum(Tally::Call);
  counts[Event::Returns] = sum(Tally::Return);
  counts[Event::IndirectBranches] = sum(Tally::Indirect);
  counts[Event::Loads] = sum(Tally::Load);
  counts[Event::Stores] = sum(Tally::Store);
  counts[Event::Syscalls] = syscalls;
  counts[Event::Cycles] = sum(Tally::Cycle);
  std::ranges::copy(floating_point, &counts[Event::FpAddOps]);
  counts.set(simulated);
  counts[Event::EstimatedCycles] += sum(Tally::Work) / kWorkPerCycle;
  return counts;
}

Counts Slot::fine_counts() const {
  Counts fine = counts();
  fine[Event::EstimatedCycles] = simulated[Event::EstimatedCycles] * kWorkPerCycle + sum(Tally::Work);
  return fine;
}

Counts Slot::fine_collected() const {
  Counts fine = fine_counts();
  for (uint8_t index = 0; index < kEventCount; index++) {
    const uint64_t word = collection[Event{index}];
    fine[Event{index}] = (word & 1) != 0 ? word / 2 : fine[Event{index}] - word / 2;
  }
  return fine;
}

Counts Slot::collected() const {
  Counts counts = fine_collected();
  counts[Event::EstimatedCycles] /= kWorkPerCycle;
  return counts;
}

void Slot::set_collection(const Counts& fine, bool is_paused) {
  const Counts all = fine_counts();
  for (uint8_t index = 0; index < kEventCount; index++) {
    const Event event{index};
    collection[event] = is_paused ? 2 * fine[event] + 1 : 2 * (all[event] - fine[event]);
  }
  block_increment = is_paused ? 0 : 1;
}

}  // namespace skidless::counts
