// Logs where each block starts and which branch ends it. Whether a branch was taken, and where to, shows in
// the next entry.
#pragma once

#include <memory>

#include "common/counts/branch.h"
#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/models/branch_predictor.h"

namespace skidless::engine {

Instrumentation& branch_log();

class BranchObserver : public TraceReader {
 public:
  virtual void taken(const counts::TakenBranch& branch) = 0;

  // From now on it says which were mispredicted. That takes none of the other models.
  void predict_with(const counts::Geometry& geometry);

  void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) final;

 protected:
  ~BranchObserver() = default;

 private:
  void arrive(uint64_t entry, GuestAddr to);

  std::unique_ptr<models::BranchPredictor> predictor_;
};

}  // namespace skidless::engine
