// Translated code can log where each block starts and which branch ends it. Whether a branch was
// taken, and where to, shows in the next entry.
#pragma once

#include <cstdint>
#include <optional>

#include "base/mapping.h"
#include "common/counts/branch.h"
#include "runtime/x86/instruction.h"

namespace skidless::x86 {

class BranchObserver {
 public:
  virtual void taken(const counts::TakenBranch& branch) = 0;

 protected:
  ~BranchObserver() = default;
};

class BranchLog {
 public:
  // The log has room for a stay in the cache of this many instructions.
  static constexpr uint64_t kMostBudget = 4096;

  // A block's entry is its address alone.
  static uint64_t entry_for(const Instruction& branch);

  uint64_t* start();
  // The thread has stopped at `pc`. If it `faulted` there, a branch at `pc` has not retired.
  void drain(const uint64_t* end, GuestAddr pc, bool faulted, BranchObserver& observer);

 private:
  Mapping entries_;
};

}  // namespace skidless::x86
