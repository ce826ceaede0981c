// How hot code becomes hot traces. The cache only discards the fragments that have a hot branch. They are
// translated again when the guest next gets there, now by the profile, and so come to lie side by side.
#include <algorithm>

#include "runtime/engine/cache/code_store.h"
#include "runtime/engine/cache/jump_tables.h"

namespace skidless::engine {
namespace {

constexpr uint64_t kMinSamplesPerRound = 8192;
// A round reads every exit of a module, which takes as long as a sample does for every so many fragments.
constexpr uint64_t kFragmentsPerSample = 2;

bool has_any(const CachedFragment& fragment, std::span<const GuestAddr> branches) {
  const auto first = std::ranges::lower_bound(branches, fragment.start);
  return first != branches.end() && *first - fragment.start < fragment.guest_size;
}

}  // namespace

bool CodeStore::makes_hot_traces() const {
  using Traits = Instrumentation::Traits;
  const InstrumentationList& instrumentation = translator_.instrumentation();
  return instrumentation.key() && !instrumentation.any(&Traits::rules_out_hot_traces) &&
         !instrumentation.any(&Traits::sees_every_branch) && !instrumentation.any(&Traits::counts_blocks) &&
         !instrumentation.any(&Traits::checks);
}

size_t CodeStore::add_samples(std::span<const BranchSample> samples) {
  size_t new_branches = 0;
  GuestRange code;
  for (const BranchSample& sample : samples) {
    if (!code.contains(sample.from)) code = source_.fixed_code_at(sample.from);
    new_branches += code.empty() || profile_.add(sample) ? 1 : 0;
  }
  samples_ += samples.size();
  return new_branches;
}

// Rounds get rarer, since each finds less.
bool CodeStore::should_promote() const {
  if (!profile_.has_newly_hot()) return false;
  uint64_t fragments = general_.fragments().size();
  for (Module* module : modules_.within({{}, {UINT64_MAX}}))
    fragments += module->segment().fragments().size();
  return samples_ - samples_at_promotion_ >=
         std::max({kMinSamplesPerRound, fragments / kFragmentsPerSample, samples_at_promotion_ / 2});
}

bool CodeStore::start_round() {
  samples_at_promotion_ = samples_;
  return profile_.has_newly_hot();
}

void CodeStore::promote() {
  const std::vector<GuestAddr> hot = profile_.take_newly_hot();
  for (CachedFragment& fragment : general_.fragments()) {
    if (has_any(fragment, hot) && !is_step(general_.entries_of(fragment).front().kind)) discard(fragment);
  }
  for (Module* module : modules_.within({{}, {UINT64_MAX}})) {
    const auto first = std::ranges::lower_bound(hot, module->guest().start);
    if (first == hot.end() || !module->guest().contains(*first)) continue;
    const auto discarded = module->discard_if([&](const CachedFragment& each) { return has_any(each, hot); });
    if (discarded.empty()) continue;
    const Segment& segment = module->segment();
    for (const CachedFragment* fragment : discarded) erase_entries(segment, *fragment);
    modules_.show_index_of(*module);
    jump_tables::forget(segment.fragments().front().hot(), segment.capacity());
    links_.cut(module->first_link);
    cut_forward_links();
  }
}

}  // namespace skidless::engine
