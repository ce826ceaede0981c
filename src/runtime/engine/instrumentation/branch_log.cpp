#include "runtime/engine/instrumentation/branch_log.h"

#include <span>

#include "base/fatal.h"

namespace skidless::x86 {
namespace {

using counts::BranchKind;

// A call can stand between three blocks that hold nothing else.
constexpr size_t kMostEntriesPerInstruction = 6;
constexpr int kKindShift = 48;
constexpr int kLengthShift = 56;
constexpr uint64_t kAddressMask = (uint64_t{1} << kKindShift) - 1;

BranchKind kind_of(Flow flow) {
  switch (flow) {
    case Flow::Jump: return BranchKind::Jump;
    case Flow::IndirectJump: return BranchKind::IndirectJump;
    case Flow::Call: return BranchKind::Call;
    case Flow::IndirectCall: return BranchKind::IndirectCall;
    case Flow::Return: return BranchKind::Return;
    default: return BranchKind::Conditional;
  }
}

void arrive(uint64_t entry, GuestAddr to, BranchObserver& observer) {
  const counts::TakenBranch branch{{entry & kAddressMask},
                                   to,
                                   BranchKind(entry >> kKindShift & 0xff),
                                   static_cast<uint8_t>(entry >> kLengthShift)};
  if (branch.kind != BranchKind::Conditional || to != branch.from + branch.length) observer.taken(branch);
}

}  // namespace

uint64_t BranchLog::entry_for(const Instruction& branch) {
  return branch.pc.raw | static_cast<uint64_t>(kind_of(branch.flow)) << kKindShift |
         uint64_t{branch.length} << kLengthShift;
}

uint64_t* BranchLog::start() {
  if (entries_.size() == 0) {
    auto mapping = Mapping::anonymous(kMostBudget * kMostEntriesPerInstruction * sizeof(uint64_t));
    if (!mapping) exit_with(mapping.error());
    entries_ = std::move(*mapping);
  }
  return reinterpret_cast<uint64_t*>(entries_.data());
}

void BranchLog::drain(const uint64_t* end, GuestAddr pc, bool faulted, BranchObserver& observer) {
  uint64_t branch = 0;
  for (const uint64_t entry : std::span<const uint64_t>(start(), end)) {
    if (branch != 0) arrive(branch, {entry & kAddressMask}, observer);
    branch = entry > kAddressMask ? entry : 0;
  }
  if (branch != 0 && !(faulted && (branch & kAddressMask) == pc.raw)) arrive(branch, pc, observer);
}

}  // namespace skidless::x86
