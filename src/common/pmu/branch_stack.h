// The last branch record: a thread's latest taken branches, or else the calls that it is in.
#pragma once

#include <vector>

#include "common/counts/branch.h"
#include "common/counts/event.h"

namespace skidless::pmu {

struct BranchFilter {
  counts::EnumSet<counts::BranchKind> kinds;
  bool call_stack = false;  // a return takes its call out again

  bool operator==(const BranchFilter&) const = default;
};

class BranchStack {
 public:
  static constexpr size_t kDepth = 32;

  explicit BranchStack(const BranchFilter& filter) : filter_(filter) {}

  const BranchFilter& filter() const { return filter_; }
  void record(const counts::TakenBranch& branch);
  // At most kDepth, the newest first.
  std::vector<counts::TakenBranch> latest() const;

 private:
  void pop_call_of(const counts::TakenBranch& ret);

  BranchFilter filter_;
  std::vector<counts::TakenBranch> entries_;
};

}  // namespace skidless::pmu
