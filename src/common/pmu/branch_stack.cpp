#include "common/pmu/branch_stack.h"

#include <algorithm>

namespace skidless::pmu {
namespace {

// Hardware loses the outer calls of a deep stack for good. Here they are back once it has unwound.
constexpr size_t kMaxCallsKept = 4096;
constexpr size_t kMaxBranchesKept = 16 * BranchStack::kDepth;

}  // namespace

void BranchStack::record(const counts::TakenBranch& branch) {
  if (filter_.call_stack) {
    if (branch.kind == counts::BranchKind::Return) return pop_call_of(branch);
    // A call of the next instruction only fetches its address.
    if (!branch.is_call() || branch.to == branch.from + branch.length) return;
  } else if (!filter_.kinds.has(branch.kind)) {
    return;
  }
  const size_t max = filter_.call_stack ? kMaxCallsKept : kMaxBranchesKept;
  if (entries_.size() == max) {
    const auto kept = static_cast<ptrdiff_t>(filter_.call_stack ? max / 2 : kDepth);
    entries_.erase(entries_.begin(), entries_.end() - kept);
  }
  entries_.push_back(branch);
}

// Calls above it were left by longjmp or an exception. A signal handler's return has no call.
void BranchStack::pop_call_of(const counts::TakenBranch& ret) {
  const auto call = std::find_if(entries_.rbegin(), entries_.rend(), [&](const counts::TakenBranch& entry) {
    return entry.from + entry.length == ret.to;
  });
  if (call != entries_.rend()) entries_.erase(std::prev(call.base()), entries_.end());
}

std::vector<counts::TakenBranch> BranchStack::latest() const {
  return {entries_.rbegin(), entries_.rbegin() + static_cast<ptrdiff_t>(std::min(entries_.size(), kDepth))};
}

}  // namespace skidless::pmu
