#include "runtime/engine/translator/emitter.h"

#include <algorithm>
#include <utility>

#include "base/fatal.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {
namespace {

constexpr uint8_t kIgnoredPrefix = 0x2e;

Reg& cell_of(Place& place, Reg reg) {
  Reg* const cell = std::ranges::find(place.spilled, reg);
  if (cell == place.spilled.end()) internal_error("the translator has lost track of its spilled registers");
  return *cell;
}

ThreadWord spill_word(const Place& place, const Reg& cell) {
  return {static_cast<int32_t>(SCRATCH_SPILLS + 8 * (&cell - place.spilled.data()))};
}

}  // namespace

HostAddr routine_address(const std::byte* routine) {
  return layout::kHotCode + static_cast<uint64_t>(routine - skidless_routines);
}

void Emitter::begin(GuestAddr pc, uint32_t first_counter) {
  start_ = pc;
  place_ = {};
  row_can_grow_ = false;
  hot_.clear();
  cold_.clear();
  out_.relocations.clear();
  out_.rows.clear();
  out_.exits.clear();
  out_.entries.clear();
  out_.end_counter = first_counter;
  out_.notes.clear();
}

const Translation& Emitter::finish(GuestRange guest, GuestRange hot_trace, bool verifies, bool is_from_host) {
  out_.guest = guest;
  out_.hot_trace = hot_trace;
  for (Exit& exit : out_.exits) exit.is_of_hot_trace = !hot_trace.empty();
  out_.verifies = verifies;
  out_.is_from_host = is_from_host;
  out_.hot = hot_.code();
  out_.cold = cold_.code();
  return out_;
}

void Emitter::write_back() {
  if (!r11_unsaved_) return;
  r11_unsaved_ = false;
  hot_.mov(place_.holder == Holder::Counter ? word::kCounter : word::kGuestR11, kCounterReg);
}

void Emitter::hold(Holder wanted) {
  if (place_.holder == wanted) return;
  write_back();
  if (wanted == Holder::Counter) hot_.mov(kCounterReg, word::kCounter);
  if (wanted == Holder::Guest) hot_.mov(kCounterReg, word::kGuestR11);
  place_.holder = wanted;
}

void Emitter::arrive(Reg first, Reg second) {
  place_.holder = Holder::Counter;
  place_.spilled = {first, second, Reg::None, Reg::None};
  r11_unsaved_ = true;
}

void Emitter::spill(Reg reg) {
  Reg& cell = cell_of(place_, Reg::None);
  cell = reg;
  hot_.mov(spill_word(place_, cell), reg);
}

void Emitter::restore(Reg reg) {
  Reg& cell = cell_of(place_, reg);
  cell = Reg::None;
  hot_.mov(reg, spill_word(place_, cell));
}

void Emitter::drop_spill(Reg reg) {
  cell_of(place_, reg) = Reg::None;
  row_can_grow_ = false;
}

bool Emitter::is_spilled(Reg reg) const { return std::ranges::count(place_.spilled, reg) != 0; }

void Emitter::mark(uint16_t start) {
  const auto length = static_cast<uint16_t>(hot_.size() - start);
  if (std::exchange(row_can_grow_, true)) {
    Row& last = out_.rows.back();
    if (last.host_offset + last.length == start &&
        last.place.guest_offset + last.length == place_.guest_offset && last.place.holder == place_.holder &&
        last.length + length < 1 << Row::kLengthBits) {
      last.length = static_cast<uint16_t>(last.length + length);
      return;
    }
  }
  out_.rows.push_back({start, length, place_});
}

void Emitter::relocate(Section section, Relocation::Kind kind, uint64_t value) {
  const Assembler& code = section == Section::Hot ? hot_ : cold_;
  out_.relocations.push_back({value, static_cast<uint16_t>(code.size() - 4), section, kind});
}

void Emitter::displacement_to(uint64_t address) {
  hot_.value(0);
  relocate(Section::Hot, Relocation::Kind::Absolute, address);
}

void Emitter::displacement_to_offset(uint16_t offset) { hot_.value(offset - (hot_.size() + 4)); }

void Emitter::displacement_to_stub(uint16_t exit) {
  hot_.value(0);
  relocate(Section::Hot, Relocation::Kind::Cold, out_.exits[exit].stub);
}

void Emitter::begin_patchable(std::initializer_list<uint8_t> opcode) {
  while ((hot_.size() + opcode.size()) % Translation::kAlignment > Translation::kAlignment - 4 &&
         !has_overflowed()) {
    hot_.value(kIgnoredPrefix);
  }
  hot_.bytes(opcode);
}

//     movl $id, %gs:exit
//     jmp  leave
uint16_t Emitter::add_exit(Exit exit, std::span<const uint8_t> instruction) {
  const auto id = static_cast<uint16_t>(out_.exits.size());
  exit.stub = cold_.size();
  out_.exits.push_back(exit);
  if (!instruction.empty()) cold_.bytes(instruction);
  cold_.mov32(word::kExit, 0);
  relocate(Section::Cold, Relocation::Kind::Exit, id);
  cold_.bytes({kJmp, 0, 0, 0, 0});
  relocate(Section::Cold, Relocation::Kind::Absolute, routine_address(skidless_routine_leave).raw);
  return id;
}

void Emitter::name_exit(const Exit& exit) {
  hot_.mov32(word::kExit, 0);
  relocate(Section::Hot, Relocation::Kind::Exit, out_.exits.size());
  out_.exits.push_back(exit);
}

//     addq $n, %gs:counter     or     mov %gs:counter, %r11
//                                     lea n(%r11), %r11
//                                     mov %r11, %gs:counter
void Emitter::add_to(ThreadWord counter, int32_t amount, bool flags_are_dead) {
  if (flags_are_dead) return hot_.add(counter, amount);
  hold(Holder::Temporary);
  hot_.mov(kCounterReg, counter);
  hot_.lea(kCounterReg, {kCounterReg, amount});
  hot_.mov(counter, kCounterReg);
}

}  // namespace skidless::engine
