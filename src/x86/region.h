// Chooses how much guest code to translate at once, and where it must look at the budget.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "x86/instruction.h"
#include "x86/pace.h"
#include "x86/translation.h"

namespace skidless::x86 {

// These limits, and the length of a step, bound the instructions' weight as well as their number.
inline constexpr size_t kMostRegionInstructions = 64;
inline constexpr size_t kMostRegionBytes = kMostRegionInstructions * kLongestInstruction;
// A check may wait this many instructions for a place where the flags are dead, or for a call.
inline constexpr size_t kMostCheckDelay = 16;
// A callee this short that only jumps on, as in a PLT, leaves its check to the jump's target.
inline constexpr size_t kMostForwarderWeight = 2;
// From one check: the rest of a region, a block that leaves its check to a callee, a forwarder, and the
// target's own delay.
inline constexpr uint64_t kMostBetweenChecks =
    kMostRegionInstructions + 2 * (kMostCheckDelay + 1) + kMostForwarderWeight;
// The call among them may be an event.
inline constexpr uint64_t kMostWeightBetweenChecks = kMostBetweenChecks + kEventWeight;

// Says which calls already have a translation. The CPU predicts a return only if it lands right
// behind the call that was made, so each guest call should be translated once.
class KnownCalls {
 public:
  virtual bool is_translated(GuestAddr call) const = 0;

 protected:
  ~KnownCalls() = default;
};

// Chooses instructions before which a thread stops, as at a deadline. Steps do not stop, so running one
// instruction passes a probe. It is asked as code is translated, under the cache's lock.
class Probes {
 public:
  virtual bool wants(const Instruction& instruction) = 0;

 protected:
  ~Probes() = default;
};

class Tripwires;

struct RegionRequest {
  GuestAddr pc;
  EntryKind kind = EntryKind::Direct;
  std::span<const uint8_t> bytes;
  // The guest can change these bytes without a system call.
  bool may_change = false;
  const KnownCalls* known_calls = nullptr;
  const Tripwires* tripwires = nullptr;
  Probes* probes = nullptr;
};

// Instructions that are entered only at the first and left only after the last.
struct Block {
  static constexpr uint8_t kNone = UINT8_MAX;

  uint8_t first = 0;
  uint8_t end = 0;
  uint8_t flag_spot = kNone;     // an instruction before which the flags are dead
  uint8_t branch_block = kNone;  // where its last instruction goes, if that is in this region
  bool is_target = false;
  bool checks_budget = false;
};

// Consecutive guest code, from an entry to the first branch that does not come back. A call is a
// block of its own, and a trap ends the last block without being part of it.
struct Region {
  std::vector<Instruction> instructions;
  std::vector<Block> blocks;
  GuestAddr end;
  bool ends_at_known_call = false;

  size_t weight_of(const Block& block) const;
  // Whether all that it does is to jump through a pointer at a fixed address.
  bool is_forwarder() const;
};

// Fails if the first instruction cannot be decoded. Reuses the memory of `region`.
Result<std::monostate, DecodeError> plan_region(const Decoder& decoder, const RegionRequest& request,
                                                Region& region);

}  // namespace skidless::x86
