// Chooses how much guest code to translate at once, and where it must look at the budget.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/engine/translator/branch_profile.h"
#include "runtime/engine/translator/check_limits.h"
#include "runtime/engine/translator/translation.h"
#include "runtime/x86/instruction.h"

namespace skidless::engine {

inline constexpr size_t kMaxFragmentBytes = kMaxFragmentInstructions * kLongestInstruction;

// Says what already has a translation.
class KnownCode {
 public:
  virtual bool has_entry(GuestAddr pc, EntryKind kind) const = 0;

 protected:
  ~KnownCode() = default;
};

// What a hot trace is planned from.
class HotCode {
 public:
  virtual std::optional<BranchProfile::Guess> guess(GuestAddr branch) const = 0;
  // The code that the trace may depend on.
  virtual GuestRange range() const = 0;
  // Some of that, which stays valid until the translation is done. Empty outside it.
  virtual std::span<const uint8_t> fetch(GuestAddr pc) = 0;

 protected:
  ~HotCode() = default;
};

struct FragmentRequest {
  GuestAddr pc;
  EntryKind kind = EntryKind::Direct;
  std::span<const uint8_t> bytes;
  // The guest can change these bytes without a system call.
  bool may_change = false;
  const KnownCode* known = nullptr;
  uint32_t first_counter = 0;  // see Emitter::new_counter
  HotCode* hot = nullptr;
};

// How a fragment gets from an instruction to the one after it.
struct Course {
  // A branch that needs none in the translation, since the fragment goes on at its target. If it is indirect,
  // a guard makes sure of that.
  bool is_inlined = false;
  // A conditional branch that leaves by a side exit. What follows it is charged ahead.
  bool is_rarely_taken = false;
  // The inlined call that it is part of, and how many are open.
  uint8_t frame = 0;
  uint8_t depth = 0;
};

// Instructions that are entered only at the first and left only after the last.
struct Block {
  static constexpr uint8_t kNone = UINT8_MAX;

  uint8_t first = 0;
  uint8_t end = 0;
  uint8_t flag_spot = kNone;     // an instruction before which the flags are dead
  uint8_t branch_block = kNone;  // where its last instruction goes, if that is in this fragment
  bool is_target = false;
  bool checks_budget = false;
  bool owes_check = false;  // so it may leave only for a Checked entry
};

// Guest code in the order of its addresses, from an entry to the first branch that does not come back. It
// may follow a jump forward, which is then in mid-block. A trap ends the last block without being part of it.
struct Fragment {
  std::vector<Instruction> instructions;
  std::vector<Course> courses;  // one for each
  std::vector<Block> blocks;
  GuestAddr end;  // where the guest goes on if it runs off the last block
  // It follows a profile instead. Its conditional branches may be the opposites of the guest's.
  bool is_hot_trace = false;
  // The CPU predicts a return only if it lands right behind the call that was made. So each guest call is
  // translated once, and a fragment that reaches one that another holds jumps there.
  bool ends_with_known_call = false;

  // Or Block::kNone.
  uint8_t index_of(GuestAddr pc, uint8_t frame) const;
  GuestAddr pc_after(size_t index) const {
    return index + 1 < instructions.size() ? instructions[index + 1].pc : end;
  }
  bool is_guarded(size_t index) const;
  // Whether there is such a block, it has no check, and the only way in is the usual one from the block
  // before.
  bool runs_straight_into(size_t block_index) const;
  // From its lowest instruction to the end of its highest.
  GuestRange extent() const;
  size_t weight_of(const Block& block) const;
  // Null if it runs into the next block.
  const Instruction* branch_of(const Block& block) const;
  // Whether all that it does is to jump through a pointer at a fixed address.
  bool is_forwarder() const;
};

// Fails if the first instruction cannot be decoded. Reuses the memory of `fragment`.
Result<std::monostate, DecodeError> plan_fragment(const Decoder& decoder,
                                                  const InstrumentationList& instrumentation,
                                                  const FragmentRequest& request, Fragment& fragment);

// Finds the blocks, and those of them that need a check.
void split_into_blocks(Fragment& fragment, EntryKind kind);

// Each block that `checks_budget` needs a check. This moves those that would be costly to where they are
// cheap, within the bounds of check_limits.h, and finds every block's flag spot.
void place_checks(Fragment& fragment, EntryKind kind);

}  // namespace skidless::engine
