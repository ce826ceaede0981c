#include "runtime/engine/translator/branch_profile.h"

#include <algorithm>

namespace skidless::engine {

bool BranchProfile::add(const BranchSample& sample) {
  const auto [found, is_new] = branches_.try_emplace(sample.from.raw, Branch{.target = sample.to});
  Branch& branch = found->second;
  branch.hits += branch.target == sample.to ? 1 : 0;
  if (++branch.samples == kHot) newly_hot_.push_back(sample.from);
  return is_new;
}

std::optional<BranchProfile::Guess> BranchProfile::guess(GuestAddr branch) const {
  const auto found = branches_.find(branch.raw);
  if (found == branches_.end() || found->second.samples < kEnough) return std::nullopt;
  const auto& [target, hits, samples] = found->second;
  return Guess{target, static_cast<double>(hits) / static_cast<double>(samples)};
}

std::vector<GuestAddr> BranchProfile::take_newly_hot() {
  std::ranges::sort(newly_hot_);
  return std::exchange(newly_hot_, {});
}

}  // namespace skidless::engine
