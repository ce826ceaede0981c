// The counter in %r11 runs up from minus the budget. Each block adds its length, and a check leaves
// for the runtime once the counter is no longer negative. In paced code the budget is in the counter's
// upper bits, and a block adds its weight there. A packed tally is in its lowest bits.
#include "common/counts/slot.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {

using counts::Charge;

// A block's charge covers those that it nearly always runs on into.
Charge Translator::charge_from(size_t block_index) const {
  size_t last = block_index;
  while (fragment_.runs_straight_into(last + 1) && !lends_call(last + 1)) last++;
  Charge charge;
  for (size_t i = fragment_.blocks[block_index].first; i < fragment_.blocks[last].end; i++)
    charge += fragment_.instructions[i].charge;
  return charge;
}

int32_t Translator::counter_increment(const Block& block, const Charge& charge) const {
  if (const auto packed = options_.packed_tally())
    return (charge.instructions << counts::Slot::kCounterBits) + charge[*packed];
  if (options_.pace == counts::Event::Instructions) return charge.instructions;
  return static_cast<int32_t>(fragment_.weight_of(block) << counts::Slot::kCounterBits) + charge.instructions;
}

Charge Translator::in_memory(Charge charge) const {
  if (const auto packed = options_.packed_tally()) charge[*packed] = 0;
  return charge;
}

//     lea n(%r11), %r11
void Translator::emit_addition(const Block& block, const Charge& charge) {
  if (charge.instructions != 0) {
    out_.hold(Holder::Counter);
    out_.hot().lea(kCounterReg, {kCounterReg, counter_increment(block, charge)});
    out_.changed_r11();
  }
  emit_tallies(charge, false);
}

void Translator::emit_charge_keeping_flags(const Block& block, const Charge& charge) {
  if (block.checks_budget) emit_check_keeping_flags();
  emit_addition(block, charge);
  instrument_charge(block, false);
  out_.place().ahead += charge;
  if (striding()) emit_check_keeping_flags();
}

//     mov %r11, %gs:counter       for whoever reads the count after SIGKILL
//     add $n, %r11                or, to keep the carry flag:  lea n-1(%r11), %r11; inc %r11
//     jge stub                    the stub runs `spot` before it leaves, which mends the flags
void Translator::emit_charge_before(const Instruction& spot, const Block& block, const Charge& charge) {
  out_.hold(Holder::Counter);
  if (block.checks_budget) out_.write_back();
  emit_tallies(charge, spot.redefines_flags);
  instrument_charge(block, spot.redefines_flags);
  out_.hold(Holder::Counter);
  const int32_t increment = counter_increment(block, charge);
  if (spot.redefines_flags) {
    out_.hot().add(kCounterReg, increment);
  } else {
    out_.hot().lea(kCounterReg, {kCounterReg, increment - 1});
    out_.hot().inc(kCounterReg);
  }
  out_.changed_r11();
  out_.place().ahead += charge;
  if (!block.checks_budget) return;
  out_.hot().bytes({kEscape, kJge});
  Exit exit{.target = spot.next(),
            .place = out_.place(),
            .kind = ExitKind::Check,
            .site = static_cast<uint16_t>(out_.hot().size() + sizeof(int32_t) + spot.length)};
  exit.place.ahead -= spot.charge;
  out_.displacement_to_stub(out_.add_exit(exit, spot.encoding()));
}

//     mov    %r11, %gs:counter
//     mov    %rcx, %gs:spill
//     movzwl %gs:counter+6, %ecx
//     jrcxz  stub
//     mov    %gs:spill, %rcx
void Translator::emit_check_keeping_flags() {
  out_.hold(Holder::Counter);
  out_.write_back();
  out_.spill(Reg::Rcx);
  out_.hot().movzx16(Reg::Rcx, word::kCounterTop);
  out_.hot().bytes({kJrcxz, kIntoNop, NOP_HIDING_JMP});
  out_.displacement_to_stub(
      out_.add_exit({.target = out_.pc(),
                     .place = out_.place(),
                     .kind = ExitKind::Check,
                     .site = static_cast<uint16_t>(out_.hot().size() + sizeof(int32_t))}));
  out_.restore(Reg::Rcx);
}

void Translator::emit_tallies(const Charge& charge, bool flags_are_dead) {
  const auto tallies = in_memory(charge).tallies;
  if (tallies == Charge{}.tallies) return;
  const size_t stripe = stripe_++ % counts::Slot::kStripes;
  for (size_t tally = 0; tally < counts::kTallies; tally++) {
    const size_t offset = offsetof(counts::Slot, tallies) + 8 * (tally * counts::Slot::kStripes + stripe);
    if (tallies[tally] != 0) out_.add_to({static_cast<int32_t>(offset)}, tallies[tally], flags_are_dead);
  }
}

// It goes with the charge, so a place's `ahead` says how far this is ahead too.
void Translator::instrument_charge(const Block& block, bool flags_are_dead) {
  if (block.end == block.first) return;
  instrument(&Instrumentation::emit_block_charge,
             std::span(fragment_.instructions).subspan(block.first, block.end - block.first), flags_are_dead);
}

// Reaches the state in which paths meet: all is charged, and the counter is in its register.
void Translator::settle() {
  emit_addition(fragment_.blocks[current_block_], -out_.place().ahead);
  out_.place().ahead = {};
  out_.hold(Holder::Counter);
}

}  // namespace skidless::engine
