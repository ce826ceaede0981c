// A fragment's blocks and their instructions. charges.cpp has what counts them, branches.cpp how control
// comes and goes, and hot_traces.cpp and verification.cpp what some fragments have besides.
#include "runtime/engine/translator/translator.h"

#include "base/fatal.h"
#include "runtime/engine/translator/operand_rewriter.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {

void Translator::configure(const DecodeOptions& options, const InstrumentationList& instrumentation) {
  options_ = options;
  decoder_ = Decoder(options);
  instrumentation_ = instrumentation;
  if (!options.tallies.empty()) instrumentation_.add(tallies_.emplace(options));
  if (options.pace != counts::Event::Instructions) instrumentation_.add(pace_.emplace(options.pace));
}

// Instrumentation can make the code too long. Then the fragment is made from fewer of the guest's bytes.
Result<const Translation*, DecodeError> Translator::translate(const FragmentRequest& request) {
  request_ = request;
  while (true) {
    if (const auto planned = plan_fragment(decoder_, instrumentation_, request_, fragment_); !planned)
      return planned.error();
    emit_fragment();
    if (!out_.has_overflowed()) break;
    if (std::exchange(request_.hot, nullptr) != nullptr) continue;
    if (fragment_.instructions.size() == 1) internal_error("the translation of one instruction is too long");
    request_.bytes =
        request.bytes.first(fragment_.instructions[fragment_.instructions.size() / 2].pc - request.pc);
  }
  return &out_.finish({request.pc, fragment_.is_hot_trace ? request.pc : fragment_.end},
                      fragment_.is_hot_trace ? fragment_.extent() : GuestRange{}, request.may_change,
                      fragment_.instructions.front().is_from_host);
}

void Translator::emit_fragment() {
  forward_branches_.clear();
  pending_calls_.clear();
  side_exits_.clear();
  constants_.clear();
  replacements_.clear();
  verified_until_ = 0;
  out_.begin(request_.pc, request_.first_counter);
  for (Instrumentation* each : instrumentation_.all()) each->fragment_started(request_.pc);
  emit_head(fragment_.blocks.front());
  for (size_t block = 0; block < fragment_.blocks.size(); block++) emit_block(block);
  emit_tail();
  emit_side_exits();
  emit_constants();
}

// A branch to a call need not go through a fragment of its own.
bool Translator::lends_call(size_t block_index) const {
  const Block& block = fragment_.blocks[block_index];
  const std::span<const Instruction> all = fragment_.instructions;
  return block_index > 0 && block.end == block.first + 1 && all[block.first].is_call() && shares_calls() &&
         !fragment_.courses[block.first].is_inlined &&
         !(fragment_.ends_with_known_call && block.end == all.size());
}

void Translator::emit_block(size_t index) {
  current_block_ = index;
  const Block& block = fragment_.blocks[index];
  const std::span<const Instruction> all = fragment_.instructions;
  out_.at(block.first < all.size() ? all[block.first].pc : fragment_.end);
  if (block.is_target || lends_call(index)) {
    settle();
    out_.arrive();
  }
  block_offsets_[index] = out_.hot().size();
  if (lends_call(index)) out_.add_entry({out_.place().guest_offset, out_.hot().size(), 0, EntryKind::Direct});

  Charged charge{charge_from(index), all.subspan(block.first, block.end - block.first)};
  instrument(&Instrumentation::emit_block_start, charge.block);
  charge.charge -= out_.place().ahead;
  const bool adds_in_memory = std::ranges::any_of(
      instrumentation_.all(), [&](const Instrumentation* each) { return each->adds_in_memory(charge); });
  const bool at_spot =
      !striding() && block.flag_spot != Block::kNone && (block.checks_budget || adds_in_memory);
  if (!at_spot) emit_charge_keeping_flags(block, charge);

  for (size_t i = block.first; i < block.end; i++) {
    const Instruction& instruction = all[i];
    out_.at(instruction.pc);
    emit_verification(i);
    if (fragment_.courses[i].is_inlined && instruction.flow != Flow::Jump) {
      emit_inlined(i);
      continue;
    }
    // A shared call is instrumented where it is made: a thread that jumps there may have to come back.
    if (!instruction.is_call() || !shares_calls()) instrument(&Instrumentation::emit_before, instruction);
    if (at_spot && i == block.flag_spot) emit_charge_before(instruction, block, charge);
    // Nothing should come between a comparison and its branch: the CPU fuses them.
    if (i + 2 == block.end && all[i + 1].flow == Flow::Branch && !instruction.uses_counter_reg) {
      out_.hold(Holder::Counter);
    }
    &instruction == fragment_.branch_of(block) ? emit_branch(instruction, block)
                                               : emit_instruction(instruction);
  }
}

void Translator::emit_instruction(const Instruction& instruction) {
  if (instruction.is_nop || instruction.flow == Flow::Jump) {
    out_.place().ahead -= instruction.charge;
    return out_.skip();
  }
  if (instruction.uses_counter_reg) out_.hold(Holder::Guest);
  copy_instruction(out_, decoder_, instruction);
  if (instruction.writes_counter_reg) out_.changed_r11();
  for (const auto& [replacing, reg] : replacements_) {
    if (replacing == &instruction) out_.drop_spill(reg);
  }
  instrument(&Instrumentation::emit_after, instruction);
  out_.place().ahead -= instruction.charge;
  if (instruction.is_popf) {
    // If that set the trap flag, the trap comes after this nop, and Cpu takes over the stepping.
    out_.at(instruction.next());
    out_.hot().nop();
    out_.mark(out_.hot().size());
    out_.hot().nop();
  }
}

// Ends a fragment that no branch has ended, then adds what follows the main line.
void Translator::emit_tail() {
  const Instruction& last = fragment_.instructions.back();
  if (last.flow == Flow::Trap) {
    emit_trap(last);
  } else if (last.flow == Flow::Plain || last.is_conditional() || fragment_.courses.back().is_inlined ||
             (last.is_call() && !stepping() && !fragment_.ends_with_known_call)) {
    settle();
    emit_direct({kJmp}, fragment_.end, Block::kNone);
  }

  for (const auto& [site, call] : pending_calls_) {
    out_.hot().patch(site, out_.hot().size() - (site + 4));
    out_.place() = {};  // whatever the main line left spilled is not spilled here
    out_.at(call->pc);
    out_.arrive(kAddressReg);
    out_.spill(Reg::Rcx);
    load_address(out_, Reg::Rcx, call->next());
    out_.hot().mov(Memory{Reg::Rsp}, Reg::Rcx);
    emit_indirect(*call, -8);
  }
  for (const auto& [site, block] : forward_branches_)
    out_.hot().patch(site, block_offsets_[block] - (site + 4));
}

// A system call that adds nothing but itself may be made without the runtime: see direct_syscall.h.
//     mov  %rcx, %gs:spill
//     mov  $next, %rcx
//     movl $id, %gs:exit
//     jmp  *%gs:syscall
void Translator::emit_trap(const Instruction& trap) {
  out_.at(trap.pc);
  emit_verification(fragment_.instructions.size() - 1);
  if (trap.trap.kind != TrapKind::Requested && trap.trap.kind != TrapKind::OwnStep)
    instrument(&Instrumentation::emit_before, trap);
  settle();
  const bool may_be_direct = trap.trap.kind == TrapKind::Syscall && trap.length == 2 &&
                             trap.charge == counts::Charge{.instructions = 1} && !stepping();
  if (may_be_direct) {
    out_.spill(Reg::Rcx);
    load_address(out_, Reg::Rcx, trap.next());
  }
  Exit exit{.target = trap.pc, .place = out_.place(), .kind = ExitKind::Trap};
  exit.place.ahead = trap.charge;
  exit.trap = trap.trap;
  if (may_be_direct) {
    out_.name_exit(exit);
    return out_.hot().jmp(word::kSyscall);
  }
  out_.hot().bytes({kJmp});
  out_.displacement_to_stub(out_.add_exit(exit));
}

}  // namespace skidless::engine
