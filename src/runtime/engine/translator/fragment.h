// Chooses how much guest code to translate at once, and where it must look at the budget.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/engine/translator/check_limits.h"
#include "runtime/engine/translator/translation.h"
#include "runtime/x86/instruction.h"

namespace skidless::x86 {

inline constexpr size_t kMostRegionBytes = kMostRegionInstructions * kLongestInstruction;

// Says what already has a translation.
class KnownCode {
 public:
  virtual bool has_entry(GuestAddr pc, EntryKind kind) const = 0;

 protected:
  ~KnownCode() = default;
};

class Tripwires;

struct RegionRequest {
  GuestAddr pc;
  EntryKind kind = EntryKind::Direct;
  std::span<const uint8_t> bytes;
  // The guest can change these bytes without a system call.
  bool may_change = false;
  const KnownCode* known = nullptr;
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
  bool owes_check = false;  // so it may leave only for a Checked entry
};

// Guest code in the order of its addresses, from an entry to the first branch that does not come back. It
// may follow a jump forward, which is then in mid-block. A trap ends the last block without being part of it.
struct Region {
  std::vector<Instruction> instructions;
  std::vector<Block> blocks;
  GuestAddr end;
  // The CPU predicts a return only if it lands right behind the call that was made. So each guest call is
  // translated once, and a region that reaches one that another holds jumps there.
  bool ends_with_known_call = false;

  size_t weight_of(const Block& block) const;
  // Null if it runs into the next block.
  const Instruction* branch_of(const Block& block) const;
  // Whether all that it does is to jump through a pointer at a fixed address.
  bool is_forwarder() const;
};

// Fails if the first instruction cannot be decoded. Reuses the memory of `region`.
Result<std::monostate, DecodeError> plan_region(const Decoder& decoder, const DecodeOptions& options,
                                                const RegionRequest& request, Region& region);

}  // namespace skidless::x86
