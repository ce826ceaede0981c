#include "common/counts/slot.h"

#include <emmintrin.h>

#include <numeric>

namespace skidless::counts {

void Slot::set_counter(int64_t value) {
  const int64_t new_base = static_cast<int64_t>(retired().raw) - instructions_in(value);
  *reinterpret_cast<volatile __m128i*>(this) = _mm_set_epi64x(new_base, value);
}

void Slot::add(const Charge& charge) {
  base += static_cast<uint64_t>(int64_t{charge.instructions});
  if (charge.tallies == Charge{}.tallies) return;
  for (size_t i = 0; i < kPlainTallies; i++)
    tallies[i][0] += static_cast<uint64_t>(int64_t{charge.tallies[i]});
}

void Slot::set_name(std::string_view text) {
  name = {};
  text.copy(name.data(), name.size() - 1);
}

Counts Slot::counts() const {
  const auto sum = [&](Tally tally) {
    const auto& stripes = tallies[static_cast<size_t>(tally)];
    return std::accumulate(stripes.begin(), stripes.end(), uint64_t{0});
  };
  const auto branches = [&](Tally kind) { return sum(kind) + sum(with_fall_through(kind)); };

  Counts counts;
  uint64_t fallen_through = sum(Tally::FallThrough);
  for (const Tally kind : kBranchTallies) {
    counts[Event::Branches] += branches(kind);
    fallen_through += sum(with_fall_through(kind));
  }
  counts[Event::Instructions] = retired().raw;
  counts[Event::ConditionalBranches] = branches(Tally::Conditional);
  counts[Event::TakenBranches] = counts[Event::Branches] - fallen_through;
  counts[Event::Calls] = branches(Tally::Call);
  counts[Event::Returns] = branches(Tally::Return);
  counts[Event::Loads] = sum(Tally::Load);
  counts[Event::Stores] = sum(Tally::Store);
  counts[Event::Syscalls] = syscalls;
  counts[Event::Cycles] = sum(Tally::Cycle);
  return counts;
}

}  // namespace skidless::counts
