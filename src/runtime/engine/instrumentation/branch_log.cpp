#include "runtime/engine/instrumentation/branch_log.h"

#include <span>

namespace skidless::engine {
namespace {

using counts::BranchKind;

constexpr int kKindShift = 48;
constexpr int kLengthShift = 56;
constexpr uint64_t kAddressMask = (uint64_t{1} << kKindShift) - 1;

class BranchLog final : public Instrumentation {
 public:
  // A call can stand between three blocks that hold nothing else.
  constexpr BranchLog()
      : Instrumentation({.name = "branch log",
                         .sees_every_branch = true,
                         .trace_instructions = 4096,
                         .trace_words_per_instruction = 6}) {}

  void emit_block_start(const Site& site, std::span<const Instruction> /*block*/) override {
    site.log(site.out.pc().raw);
  }
  void emit_branch(const Site& site, const Instruction& branch) override {
    site.log(branch.pc.raw | static_cast<uint64_t>(branch.branch_kind()) << kKindShift |
             uint64_t{branch.length} << kLengthShift);
  }
};

}  // namespace

Instrumentation& branch_log() {
  static constinit BranchLog log;
  return log;
}

void BranchObserver::predict_with(const counts::Geometry& geometry) {
  if (!predictor_) predictor_ = std::make_unique<models::BranchPredictor>(geometry);
}

void BranchObserver::arrive(uint64_t entry, GuestAddr to) {
  counts::TakenBranch branch{{entry & kAddressMask},
                             to,
                             BranchKind(entry >> kKindShift & 0xff),
                             static_cast<uint8_t>(entry >> kLengthShift)};
  const GuestAddr end = branch.from + branch.length;
  branch.is_mispredicted = predictor_ && predictor_->misses(branch.kind, end.raw, to.raw);
  if (branch.kind != BranchKind::Conditional || to != end) taken(branch);
}

void BranchObserver::read(std::span<uint64_t> trace, const Registers& registers, bool faulted) {
  uint64_t branch = 0;
  for (const uint64_t entry : trace) {
    if (branch != 0) arrive(branch, {entry & kAddressMask});
    branch = entry > kAddressMask ? entry : 0;
  }
  if (branch != 0 && !(faulted && (branch & kAddressMask) == registers.pc.raw)) arrive(branch, registers.pc);
}

}  // namespace skidless::engine
