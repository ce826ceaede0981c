// What the translator makes of a fragment of guest code. docs/internals/translation.md shows the code itself.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/units.h"
#include "common/counts/tally.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/scratch.h"
#include "runtime/x86/instruction.h"

namespace skidless::engine {

// How control arrives at translated code. Each kind has its own prologue.
enum class EntryKind : uint8_t {
  Direct = 1,  // so that no key of the EntryIndex is zero, even at address zero
  Call,
  Indirect = KIND_INDIRECT,
  Return = KIND_RETURN,
  // A Direct entry that checks the budget before its first branch. Whoever has put a check off needs one.
  Checked,
  // A call instruction, which whoever jumps here has charged.
  CallSite,
  // For the last stretch before a deadline: at most so many instructions, and then back to the runtime.
  Step1,
  Step2,
  Step4,
  Step8,
  Step16,
  // Before those: a Step16 that runs only if all of it fits the budget, and is linked to the next.
  Stride,
};

constexpr bool is_step(EntryKind kind) { return kind >= EntryKind::Step1; }
constexpr size_t step_length(EntryKind kind) {
  return size_t{1} << (static_cast<int>(std::min(kind, EntryKind::Step16)) -
                       static_cast<int>(EntryKind::Step1));
}

// A branch hands a guest address to its target in an address register, which is the first register to be
// spilled. The guest is about to overwrite these, as a rule, so nothing waits for them to come back from
// memory.
inline constexpr Reg kAddressReg = Reg::Rax;
inline constexpr Reg kReturnAddressReg = Reg::Rdi;

// A Call entry starts by storing the address register, in this many bytes.
inline constexpr uint8_t kReturnAddressStoreSize = 4;

// What %r11 holds. Whichever of the counter and the guest's %r11 is not there is in memory.
enum class Holder : uint8_t {
  Counter,
  Guest,
  Temporary,
};

// How the machine's state differs from the guest's at one point of translated code.
struct Place {
  counts::Charge ahead;      // charged, but not retired
  int32_t guest_offset = 0;  // from the fragment's first instruction
  std::array<Reg, 4> spilled{Reg::None, Reg::None, Reg::None, Reg::None};
  Holder holder = Holder::Counter;
  // The code is comparing guest bytes with those that it was made from, and the flags are in %ax.
  bool verifying = false;
};

// A line of the side table: a run of guest instructions that may fault. `place` is the state before
// the first. All but the last have kept their length, so decoding the run gives the rest.
struct Row {
  static constexpr int kLengthBits = 10;

  uint16_t host_offset;
  uint16_t length;
  Place place;
};

enum class ExitKind : uint8_t {
  Link,     // a direct branch, until it is linked to `target`
  Leave,    // the step is over
  Check,    // the budget is spent
  Dynamic,  // an indirect branch whose target was not found; the target is in its address register
  Stale,    // the guest's bytes have changed
  Trap,
  DebugCheck,
  Forward,  // a forwarder's jump, until it is known whether its pointer can change
};

// The index of a fragment in the general segment of the cache.
using FragmentId = uint32_t;

// Where an exit is stored, from layout::kColdCode.
using ExitId = uint32_t;

struct Exit {
  GuestAddr target;
  // For a Trap, `ahead` is what the instruction will add, which nothing has charged. For a Dynamic
  // exit, it is what the branch has added, in case that it must be undone.
  Place place;
  ExitKind kind = ExitKind::Leave;
  EntryKind entry = EntryKind::Direct;
  // In the hot code, a Link's or a Forward's displacement, or where a check goes on with a new budget.
  uint16_t site = 0;
  uint16_t stub = 0;  // in the cold code
  // A loop's own back edge. It starts out linked, and is cut when the fragment goes stale.
  bool internal = false;
  bool is_of_hot_trace = false;
  union {
    Trap trap{};
    int32_t stack_change;  // by a Dynamic exit's branch
  };
};

struct [[gnu::packed]] Entry {
  int32_t guest_offset;
  uint16_t host_offset;
  uint8_t prologue_size;  // the runtime enters behind the prologue
  EntryKind kind;
  // Jump tables may go on pointing at a stale entry. Storing this byte makes it turn everyone away.
  uint8_t kill_offset = 0;
  uint8_t kill_byte = 0;
};

enum class Section : uint8_t { Hot, Cold };

// A 32-bit field that depends on where the translation is put.
struct Relocation {
  enum class Kind : uint8_t {
    Absolute,  // a displacement to the address `value`
    Cold,      // a displacement to the offset `value` in the cold code
    Exit,      // the ExitId of exit `value`
  };
  uint64_t value;
  uint16_t offset;
  Section section;
  Kind kind;
};

struct Translation {
  // The hot code must start at a multiple of this: no field that is patched later straddles one.
  static constexpr size_t kAlignment = 16;
  static constexpr size_t kMaxEntries = UINT8_MAX;

  GuestRange guest;           // empty for a hot trace
  GuestRange hot_trace;       // where the instructions of one lie, or else empty
  bool verifies = false;      // it compares the guest's bytes as it runs
  bool is_from_host = false;  // so is its first instruction: see Portability
  std::span<const uint8_t> hot;
  std::span<const uint8_t> cold;
  std::vector<Relocation> relocations;
  std::vector<Row> rows;
  std::vector<Exit> exits;
  std::vector<Entry> entries;  // the fragment's own first
  uint32_t end_counter = 0;
  std::vector<std::byte> notes;
};

}  // namespace skidless::engine
