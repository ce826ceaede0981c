#pragma once

#include "frontend/compare/comparison.h"
#include "frontend/compare/function_pairs.h"

namespace skidless::compare {

// Follows `whole` down the calls that it has counted. For a total, `own` has the change in each function's
// own code, by pair. For a region it is empty.
std::vector<Step> attribute(const Change& whole, const FunctionPairs& pairs,
                            Both<const std::vector<SavedCall>*> calls, const std::vector<Change>& own);

}  // namespace skidless::compare
