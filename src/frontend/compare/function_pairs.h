// Which function of the old run is which of the new.
#pragma once

#include <array>

#include "frontend/compare/saved_report.h"

namespace skidless::compare {

// The old run's, then the new one's.
template <typename T>
using Both = std::array<T, 2>;

struct FunctionPairs {
  // As in the new run, if it has the function.
  std::vector<FunctionName> names;
  // For each of a report's functions, its index in `names`.
  Both<std::vector<size_t>> pair_of;

  FunctionPairs(const std::vector<SavedFunction>& before, const std::vector<SavedFunction>& after);
};

}  // namespace skidless::compare
