// The counter in %r11 runs up from minus the budget. Each block adds its length, and a check leaves
// for the runtime once the counter is no longer negative. In paced code the budget is in the counter's
// upper bits, and a block adds its weight there.
#include "common/counts/slot.h"
#include "runtime/engine/instrumentation/call_log.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::x86 {

using counts::Charge;
using counts::Tally;

int32_t Translator::counter_increment(const Block& block, const Charge& charge) const {
  if (options_.pace == counts::Event::Instructions) return charge.instructions;
  return static_cast<int32_t>(region_.weight_of(block) << counts::Slot::kCounterBits) + charge.instructions;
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
  emit_block_count(block, false);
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
  emit_block_count(block, true);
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

//     addq $n, %gs:tally     or     mov %gs:tally, %r11
//                                   lea n(%r11), %r11
//                                   mov %r11, %gs:tally
void Translator::emit_tallies(Charge charge, bool flags_are_dead) {
  if (charge.tallies == Charge{}.tallies) return;
  const size_t stripe = stripe_++ % counts::Slot::kStripes;
  const auto add = [&](Tally tally, int32_t amount) {
    const size_t index = static_cast<size_t>(tally) * counts::Slot::kStripes + stripe;
    const ThreadWord word{static_cast<int32_t>(offsetof(counts::Slot, tallies) + 8 * index)};
    if (flags_are_dead) return out_.hot().add(word, amount);
    out_.hold(Holder::Temporary);
    out_.hot().mov(kCounterReg, word);
    out_.hot().lea(kCounterReg, {kCounterReg, amount});
    out_.hot().mov(word, kCounterReg);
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
void Translator::emit_block_count(const Block& block, bool flags_are_dead) {
  if (!options_.count_blocks || block.end == block.first) return;
  out_.count_block(std::span(region_.instructions).subspan(block.first, block.end - block.first),
                   flags_are_dead);
}

// Reaches the state in which paths meet: all is charged, and the counter is in its register.
void Translator::settle() {
  emit_tallies(-out_.place().ahead, false);
  out_.place().ahead = {};
  out_.hold(Holder::Counter);
}

//     mov  %gs:log, %r11
//     movl $low, (%r11)
//     movl $high, 4(%r11)
//     lea  8(%r11), %r11
//     mov  %r11, %gs:log
void Translator::emit_log_entry(uint64_t entry) {
  if (!options_.log_branches) return;
  Assembler& code = out_.hot();
  out_.hold(Holder::Temporary);
  code.mov(kCounterReg, word::kBranchLog);
  code.mov32(Memory{kCounterReg}, static_cast<uint32_t>(entry));
  code.mov32(Memory{kCounterReg, 4}, static_cast<uint32_t>(entry >> 32));
  code.lea(kCounterReg, {kCounterReg, sizeof entry});
  code.mov(word::kBranchLog, kCounterReg);
}

//     mov  %gs:log, %r11
//     mov  %rsp, field(%r11)
void Translator::emit_stack_pointer_log(size_t field) {
  out_.hold(Holder::Temporary);
  out_.hot().mov(kCounterReg, word::kCallLog);
  out_.hot().mov(Memory{kCounterReg, static_cast<int32_t>(field)}, Reg::Rsp);
}

//     lea  size(%r11), %r11
//     mov  %r11, %gs:log
void Translator::emit_call_log_advance(int32_t entries) {
  out_.hot().lea(kCounterReg, {kCounterReg, entries * int32_t{sizeof(CallLog::Entry)}});
  out_.hot().mov(word::kCallLog, kCounterReg);
}

void Translator::emit_call_log(const Instruction& branch) {
  if (branch.flow == Flow::Return) emit_stack_pointer_log(offsetof(CallLog::Entry, returned_from));
  if (!branch.is_call()) return;
  emit_stack_pointer_log(offsetof(CallLog::Entry, called_from));
  emit_call_log_advance(1);
}

// The second half of the log of a load of %rsp. If the load faults, the first half is just left behind.
void Translator::emit_stack_load_log() {
  constexpr int32_t kMarked = sizeof(CallLog::Entry) + offsetof(CallLog::Entry, returned_from);
  emit_stack_pointer_log(sizeof(CallLog::Entry) + offsetof(CallLog::Entry, called_from));
  out_.hot().mov(Memory{kCounterReg, kMarked}, Reg::Rbp);
  out_.hot().mov32(Memory{kCounterReg, kMarked + 4}, CallLog::kStackLoadMark);
  emit_call_log_advance(2);
}

}  // namespace skidless::x86
