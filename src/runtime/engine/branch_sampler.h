// Decides when a thread runs a burst of steps, whose exits show where its branches go. A burst starts only
// where a budget has run out outside the hot traces, so a program that has its traces pays next to nothing.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/engine/translator/branch_profile.h"

namespace skidless::engine {

class BranchSampler {
 public:
  bool is_in_burst() const { return is_in_burst_; }

  void ran(uint64_t instructions) { wait_ -= static_cast<int64_t>(instructions); }
  void budget_spent(bool in_hot_trace) {
    if (wait_ > 0) return;
    is_in_burst_ = !in_hot_trace;
    wait_ = in_hot_trace ? kBurst * kWaitPerSample : 0;
  }

  // Returns the burst if that has ended it.
  std::span<const BranchSample> add(const BranchSample& sample) {
    samples_[count_++] = sample;
    if (count_ < kBurst) return {};
    count_ = 0;
    is_in_burst_ = false;
    return samples_;
  }
  // The steps to new branches had to be translated, which is most of the cost.
  void pay_for(size_t new_branches) {
    wait_ = static_cast<int64_t>(kBurst + new_branches * kSamplesPerTranslation) * kWaitPerSample;
  }

 private:
  static constexpr size_t kBurst = 32;
  // In instructions. It keeps the bursts to about 3% of the time.
  static constexpr int64_t kWaitPerSample = 16'000;
  static constexpr size_t kSamplesPerTranslation = 16;

  // A shorter run would not gain.
  int64_t wait_ = 20'000'000;
  bool is_in_burst_ = false;
  size_t count_ = 0;
  std::array<BranchSample, kBurst> samples_;
};

}  // namespace skidless::engine
