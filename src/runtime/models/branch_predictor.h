// Predicts each branch, and then learns from it. docs/guide/models.md describes the three parts.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "common/counts/branch.h"
#include "common/counts/geometry.h"

namespace skidless::models {

// A branch is known by its `end`: the address behind it.
class BranchPredictor {
 public:
  // A hashed perceptron. It is small, so that a loop can keep a copy in registers.
  class Directions {
   public:
    Directions(int8_t* weights, const counts::Geometry& geometry);

    // Unless it was right and confident, it learns, and tells `report` whether it was wrong.
    void predict(uint64_t end, bool taken, auto report) {
      const auto [alone, recent, whole] = weights_of(end);
      history_ = 2 * history_ + (taken ? 1 : 0);
      const int sum = *alone + *recent + *whole;
      const int direction = 2 * static_cast<int>(taken) - 1;
      if (sum * direction > kConfident) [[likely]]
        return;
      for (int8_t* weight : {alone, recent, whole})
        *weight = static_cast<int8_t>(std::clamp(*weight + direction, -kMaxWeight, kMaxWeight));
      report((sum > 0) != taken);
    }
    bool predicts_taken(uint64_t end) const {
      const auto [alone, recent, whole] = weights_of(end);
      return *alone + *recent + *whole > 0;
    }

   private:
    static constexpr int kConfident = 4;
    static constexpr int kMaxWeight = 15;

    std::array<int8_t*, 3> weights_of(uint64_t end) const {
      const uint64_t hash = end * kByAddress;
      return {weights_ + (hash >> shift_),
              weights_ + size_ + ((hash + (history_ & recent_mask_) * kByRecent) >> shift_),
              weights_ + 2 * size_ + ((hash + (history_ & whole_mask_) * kByWhole) >> shift_)};
    }

    int8_t* weights_;
    uint64_t size_;
    int shift_;
    uint64_t recent_mask_;
    uint64_t whole_mask_;
    uint64_t history_ = 0;
  };

  explicit BranchPredictor(const counts::Geometry& geometry);
  BranchPredictor(const BranchPredictor&) = delete;
  BranchPredictor& operator=(const BranchPredictor&) = delete;
  ~BranchPredictor() = default;

  Directions& directions() { return directions_; }

  bool misses(counts::BranchKind kind, uint64_t end, uint64_t to) {
    switch (kind) {
      case counts::BranchKind::Conditional: return misses_direction(end, to != end);
      case counts::BranchKind::Jump: return false;
      case counts::BranchKind::IndirectJump: return misses_target(end, to);
      case counts::BranchKind::Call: push(end); return false;
      case counts::BranchKind::IndirectCall: push(end); return misses_target(end, to);
      case counts::BranchKind::Return: return returns_[top_-- & (returns_.size() - 1)] != to;
    }
    return false;
  }
  // The same answer, with nothing learnt.
  bool would_miss(counts::BranchKind kind, uint64_t end, uint64_t to) const;

 private:
  static constexpr uint64_t kByAddress = 0x9e37'79b9'7f4a'7c15;
  static constexpr uint64_t kByRecent = 0xbf58'476d'1ce4'e5b9;
  static constexpr uint64_t kByWhole = 0x94d0'49bb'1331'11eb;

  struct TaggedTarget {
    uint64_t tag;
    uint64_t target;
  };

  void push(uint64_t end) { returns_[++top_ & (returns_.size() - 1)] = end; }
  bool misses_direction(uint64_t end, bool taken) {
    bool missed = false;
    directions_.predict(end, taken, [&](bool is_miss) { missed = is_miss; });
    return missed;
  }
  uint64_t tag_of(uint64_t end) const { return end * kByAddress + path_ * kByRecent; }
  uint64_t predict_target(uint64_t end) const;
  bool misses_target(uint64_t end, uint64_t to);

  std::vector<int8_t> weights_;
  Directions directions_;
  std::vector<uint64_t> last_targets_;
  std::vector<TaggedTarget> targets_by_path_;
  int target_shift_;
  uint64_t path_ = 0;
  std::vector<uint64_t> returns_;
  uint64_t top_ = 0;
};

}  // namespace skidless::models
