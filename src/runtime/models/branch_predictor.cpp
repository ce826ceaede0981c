#include "runtime/models/branch_predictor.h"

#include <bit>

namespace skidless::models {
namespace {

// The path holds 16 bits of each of the last four targets.
constexpr int kPathBits = 16;

// An index is the top bits of a hash.
int shift_for(uint32_t entries) { return 64 - std::countr_zero(entries); }

}  // namespace

BranchPredictor::Directions::Directions(int8_t* weights, const counts::Geometry& geometry)
    : weights_(weights),
      size_(geometry.branches),
      shift_(shift_for(geometry.branches)),
      recent_mask_((uint64_t{1} << geometry.history / 4) - 1),
      whole_mask_((uint64_t{1} << geometry.history) - 1) {}

BranchPredictor::BranchPredictor(const counts::Geometry& geometry)
    : weights_(size_t{3} * geometry.branches),
      directions_(weights_.data(), geometry),
      last_targets_(geometry.targets),
      targets_by_path_(geometry.targets),
      target_shift_(shift_for(geometry.targets)),
      returns_(geometry.returns) {}

uint64_t BranchPredictor::predict_target(uint64_t end) const {
  const TaggedTarget& by_path = targets_by_path_[tag_of(end) >> target_shift_];
  return by_path.tag == tag_of(end) ? by_path.target : last_targets_[end * kByAddress >> target_shift_];
}

bool BranchPredictor::would_miss(counts::BranchKind kind, uint64_t end, uint64_t to) const {
  using enum counts::BranchKind;
  if (kind == Conditional) return directions_.predicts_taken(end) != (to != end);
  if (kind == Return) return returns_[top_ & (returns_.size() - 1)] != to;
  return kind != Jump && kind != Call && predict_target(end) != to;
}

// Only a branch that has missed takes an entry by path, so those with one target leave the room to others.
bool BranchPredictor::misses_target(uint64_t end, uint64_t to) {
  const bool is_miss = predict_target(end) != to;
  if (is_miss) targets_by_path_[tag_of(end) >> target_shift_] = {tag_of(end), to};
  last_targets_[end * kByAddress >> target_shift_] = to;
  path_ = path_ << kPathBits | to * kByAddress >> (64 - kPathBits);
  return is_miss;
}

}  // namespace skidless::models
