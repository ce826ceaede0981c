// The counter in %r11 runs up from minus the budget. Each block adds its length, and a check leaves
// for the runtime once the counter is no longer negative. In paced code the budget is in the counter's
// upper bits, and a block adds its weight there.
#include "common/counts/slot.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {

using counts::Charge;
using counts::Tally;

int32_t Translator::counter_increment(const Block& block, const Charge& charge) const {
  if (options_.pace == counts::Event::Instructions) return charge.instructions;
  return static_cast<int32_t>(fragment_.weight_of(block) << counts::Slot::kCounterBits) + charge.instructions;
}

//     lea n(%r11), %r11
void Translator::emit_charge_keeping_flags(const Block& block, const Charge& charge) {
  if (block.checks_budget) emit_check_keeping_flags();
  if (charge.instructions != 0) {
    out_.hold(Holder::Counter);
    out_.hot().lea(kCounterReg, {kCounterReg, counter_increment(block, charge)});
    out_.changed_r11();
  }
  emit_tallies(charge, false);
  instrument_charge(block, false);
  out_.place().ahead += charge;
  if (striding()) emit_check_keeping_flags();
}

//     mov %r11, %gs:counter       for whoever reads the count after SIGKILL
//     add $n, %r11
//     jge stub                    the stub runs `spot` before it leaves, which mends the flags
void Translator::emit_charge_before(const Instruction& spot, const Block& block, const Charge& charge) {
  out_.hold(Holder::Counter);
  if (block.checks_budget) out_.write_back();
  emit_tallies(charge, true);
  instrument_charge(block, true);
  out_.hot().add(kCounterReg, counter_increment(block, charge));
  out_.changed_r11();
  out_.place().ahead += charge;
  if (!block.checks_budget) return;
  Exit exit{.target = spot.next(), .place = out_.place()};
  exit.place.ahead -= spot.charge;
  out_.hot().bytes({kEscape, kJge});
  out_.displacement_to_stub(out_.add_exit(exit, spot.encoding()));
}

// The counter's high half becomes zero when the budget is spent.
//     mov   %r11, %gs:counter
//     bswap %r11
//     xchg  %r11, %rcx
//     jecxz stub
//     xchg  %r11, %rcx
//     bswap %r11
void Translator::emit_check_keeping_flags() {
  Assembler& code = out_.hot();
  out_.hold(Holder::Counter);
  out_.write_back();
  code.bswap(kCounterReg);
  code.xchg(kCounterReg, Reg::Rcx);
  Exit exit{.target = out_.pc(), .place = out_.place()};
  exit.place.holder = Holder::Checking;
  code.bytes({kAddressSize, kJrcxz, kIntoNop, NOP_HIDING_JMP});
  out_.displacement_to_stub(out_.add_exit(exit));
  code.xchg(kCounterReg, Reg::Rcx);
  code.bswap(kCounterReg);
}

void Translator::emit_tallies(Charge charge, bool flags_are_dead) {
  if (charge.tallies == Charge{}.tallies) return;
  const size_t stripe = stripe_++ % counts::Slot::kStripes;
  const auto add = [&](Tally tally, int32_t amount) {
    const size_t index = static_cast<size_t>(tally) * counts::Slot::kStripes + stripe;
    out_.add_to({static_cast<int32_t>(offsetof(counts::Slot, tallies) + 8 * index)}, amount, flags_are_dead);
  };
  for (const Tally branch : counts::kBranchTallies) {
    if (charge[branch] == 0 || charge[Tally::FallThrough] == 0) continue;
    add(counts::with_fall_through(branch), 1);
    charge[branch]--;
    charge[Tally::FallThrough] = 0;
  }
  for (uint8_t tally = 0; tally < counts::kPlainTallies; tally++) {
    if (charge.tallies[tally] != 0) add(Tally{tally}, charge.tallies[tally]);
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
  emit_tallies(-out_.place().ahead, false);
  out_.place().ahead = {};
  out_.hold(Holder::Counter);
}

}  // namespace skidless::engine
