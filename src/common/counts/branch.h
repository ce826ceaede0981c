#pragma once

#include <cstdint>

#include "base/units.h"

namespace skidless::counts {

enum class BranchKind : uint8_t { Conditional, Jump, IndirectJump, Call, IndirectCall, Return };

struct TakenBranch {
  GuestAddr from;
  GuestAddr to;
  BranchKind kind = BranchKind::Jump;
  uint8_t length = 0;            // of the instruction
  bool is_mispredicted = false;  // by the model

  bool is_call() const { return kind == BranchKind::Call || kind == BranchKind::IndirectCall; }
  bool operator==(const TakenBranch&) const = default;
};

}  // namespace skidless::counts
