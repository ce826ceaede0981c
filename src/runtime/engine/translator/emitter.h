#pragma once

#include <initializer_list>

#include "runtime/engine/engine.h"
#include "runtime/engine/translator/translation.h"
#include "runtime/x86/assembler.h"

namespace skidless::engine {

namespace word {
inline constexpr ThreadWord kCounter{SLOT_COUNTER};
// Its top 16 bits, which are zero once the budget is spent.
inline constexpr ThreadWord kCounterTop{SLOT_COUNTER + 6};
inline constexpr ThreadWord kSelf{SCRATCH_SELF};
inline constexpr ThreadWord kGuestR11{SCRATCH_GUEST_R11};
inline constexpr ThreadWord kGuestGs{SCRATCH_GUEST_GS};
inline constexpr ThreadWord kExit{SCRATCH_EXIT};
inline constexpr ThreadWord kJump{SCRATCH_JUMP};
inline constexpr ThreadWord kHostSp{SCRATCH_HOST_SP};
inline constexpr ThreadWord kSyscall{SCRATCH_SYSCALL};
constexpr ThreadWord trace_cursor(size_t instrumentation) {
  return {static_cast<int32_t>(SCRATCH_BASE + offsetof(Scratch, trace_cursors) + 8 * instrumentation)};
}
// They run downward from the scratch words.
constexpr ThreadWord counter(uint32_t index) {
  return {SCRATCH_BASE - static_cast<int32_t>((index + 1) * sizeof(uint64_t))};
}
}  // namespace word

// Where a routine of switch.S is in the code cache.
HostAddr routine_address(const std::byte* routine);

// Writes a translation, and keeps track of how the machine's state differs from the guest's. Nothing
// here changes the flags or touches the guest's stack.
class Emitter {
 public:
  void begin(GuestAddr pc, uint32_t first_counter);
  const Translation& finish(GuestRange guest, GuestRange hot_trace, bool verifies, bool is_from_host);
  bool has_overflowed() const {
    return hot_.has_overflowed() || cold_.has_overflowed() || out_.entries.size() > Translation::kMaxEntries;
  }

  Assembler& hot() { return hot_; }
  Place& place() { return place_; }
  void at(GuestAddr pc) { place_.guest_offset = static_cast<int32_t>(pc - start_); }
  GuestAddr start() const { return start_; }
  GuestAddr pc() const { return start_ + place_.guest_offset; }

  // Moves the counter or the guest's value in or out of %r11, if need be.
  void hold(Holder wanted);
  // Writes back what is in %r11 and leaves it there, for an instruction that reads and replaces it.
  void write_back();
  // Control arrives from elsewhere, with the counter in %r11 and these registers spilled.
  void arrive(Reg first = Reg::None, Reg second = Reg::None);
  void changed_r11() { r11_unsaved_ = true; }

  void spill(Reg reg);
  void restore(Reg reg);
  // The guest has just given a spilled register a new value.
  void drop_spill(Reg reg);
  bool is_spilled(Reg reg) const;

  // Enters the code from `start` to here in the side table, as the current instruction.
  void mark(uint16_t start);
  // The current instruction needs no code.
  void skip() { row_can_grow_ = false; }
  void add_entry(const Entry& entry) { out_.entries.push_back(entry); }

  // Each of these writes a 32-bit field in the hot code.
  void displacement_to(uint64_t address);
  void displacement_to_offset(uint16_t offset);
  void displacement_to_stub(uint16_t exit);

  // Writes a branch's opcode so that the displacement after it can be patched in one store.
  void begin_patchable(std::initializer_list<uint8_t> opcode);
  // An exit at the current place. Its stub first runs `instruction`, if there is one.
  uint16_t add_exit(Exit exit, std::span<const uint8_t> instruction = {});
  // Notes in the thread's scratch which exit this is, for a branch that needs no stub.
  void name_exit(const Exit& exit);
  void add_to(ThreadWord counter, int32_t amount, bool flags_are_dead);
  // For the instrumentation that counts blocks: a word of each thread's that no other translation has, and
  // bytes that are kept and saved with this one.
  ThreadWord new_counter() { return word::counter(out_.end_counter++); }
  void note(std::span<const std::byte> bytes) {
    out_.notes.insert(out_.notes.end(), bytes.begin(), bytes.end());
  }

 private:
  void relocate(Section section, Relocation::Kind kind, uint64_t value);

  GuestAddr start_;
  Place place_;
  bool r11_unsaved_ = false;
  bool row_can_grow_ = false;
  Translation out_;
  Assembler hot_;
  Assembler cold_;
};

}  // namespace skidless::engine
