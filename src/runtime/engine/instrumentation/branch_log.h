// Logs where each block starts and which branch ends it. Whether a branch was taken, and where to, shows in
// the next entry.
#pragma once

#include "common/counts/branch.h"
#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

Instrumentation& branch_log();

class BranchObserver : public TraceReader {
 public:
  virtual void taken(const counts::TakenBranch& branch) = 0;

  void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) final;

 protected:
  ~BranchObserver() = default;
};

}  // namespace skidless::engine
