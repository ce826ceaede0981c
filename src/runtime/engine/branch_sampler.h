// Decides when a thread runs a burst of steps, whose exits show where its branches go. A burst starts only
// where a budget has run out outside the hot traces, so a program that has its traces pays next to nothing.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/engine/translator/branch_profile.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

class BranchSampler {
 public:
  bool is_in_burst() const { return is_in_burst_; }

  void ran(uint64_t instructions) { wait_ -= static_cast<int64_t>(instructions); }
  void budget_spent(ExitId id, const Exit& exit) {
    if (wait_ > 0) return;
    // Where budgets seldom run out, a trace would not repay the burst.
    is_in_burst_ = !exit.is_of_hot_trace && std::exchange(recent_[id % kRecent], id) == id;
    if (exit.is_of_hot_trace) wait_ = kBurst * kWaitPerSample;
  }

  // Returns the burst if that has ended it. It goes on a little, to where it needs no new fragment.
  template <typename Predicate>
  std::span<const BranchSample> add(const BranchSample& sample, Predicate is_at_entry) {
    samples_[count_++] = sample;
    if (count_ < kBurst || (count_ < samples_.size() && !is_at_entry())) return {};
    is_in_burst_ = false;
    return std::span(samples_).first(std::exchange(count_, 0));
  }
  // The steps to new branches had to be translated, which is most of the cost.
  void pay_for(size_t samples, size_t new_branches) {
    wait_ = static_cast<int64_t>(samples + new_branches * kSamplesPerTranslation) * kWaitPerSample;
  }

 private:
  static constexpr size_t kBurst = 32;
  // In instructions. It keeps the bursts to about 3% of the time.
  static constexpr int64_t kWaitPerSample = 16'000;
  static constexpr size_t kSamplesPerTranslation = 16;
  static constexpr size_t kRecent = 509;

  // A shorter run would not gain.
  int64_t wait_ = 20'000'000;
  bool is_in_burst_ = false;
  size_t count_ = 0;
  std::array<BranchSample, 2 * kBurst> samples_;
  std::array<ExitId, kRecent> recent_{};
};

}  // namespace skidless::engine
