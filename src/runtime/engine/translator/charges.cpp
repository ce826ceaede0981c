// The counter in %r11 runs up from minus the budget. Each block adds its length, and a check leaves
// for the runtime once the counter is no longer negative.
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

int32_t Translator::counter_increment(const Charged& charged) const {
  int32_t increment = charged.charge.instructions;
  for (const Instrumentation* each : instrumentation_.all())
    increment = each->counter_increment(increment, charged);
  return increment;
}

//     lea n(%r11), %r11
void Translator::emit_addition(const Charged& charged) {
  if (charged.charge.instructions != 0) {
    out_.hold(Holder::Counter);
    out_.hot().lea(kCounterReg, {kCounterReg, counter_increment(charged)});
    out_.changed_r11();
  }
  instrument(&Instrumentation::emit_charge, charged, false);
  out_.place().ahead += charged.charge;
}

void Translator::emit_charge_keeping_flags(const Block& block, const Charged& charged) {
  if (block.checks_budget) emit_check_keeping_flags();
  emit_addition(charged);
  if (striding()) emit_check_keeping_flags();
}

//     mov %r11, %gs:counter       for whoever reads the count after SIGKILL
//     add $n, %r11                or, to keep the carry flag:  lea n-1(%r11), %r11; inc %r11
//     jge stub                    the stub runs `spot` before it leaves, which mends the flags
void Translator::emit_charge_before(const Instruction& spot, const Block& block, const Charged& charged) {
  out_.hold(Holder::Counter);
  if (block.checks_budget) out_.write_back();
  instrument(&Instrumentation::emit_charge, charged, spot.redefines_flags);
  out_.hold(Holder::Counter);
  const int32_t increment = counter_increment(charged);
  if (spot.redefines_flags) {
    out_.hot().add(kCounterReg, increment);
  } else {
    out_.hot().lea(kCounterReg, {kCounterReg, increment - 1});
    out_.hot().inc(kCounterReg);
  }
  out_.changed_r11();
  out_.place().ahead += charged.charge;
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

// Reaches the state in which paths meet: all is charged, and the counter is in its register.
void Translator::settle() {
  emit_addition({-out_.place().ahead});
  out_.hold(Holder::Counter);
}

}  // namespace skidless::engine
