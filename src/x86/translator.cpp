// The counter in %r11 runs up from minus the budget. Each block adds its length, and a check leaves
// for the runtime once the counter is no longer negative. In paced code the budget is in the counter's
// upper bits, and a block adds its weight there.
#include "x86/translator.h"

#include <bit>

#include "counts/slot.h"
#include "x86/branch_log.h"
#include "x86/call_log.h"
#include "x86/layout.h"
#include "x86/operand_rewriter.h"
#include "x86/tripwires.h"

namespace skidless::x86 {
namespace {

using counts::Charge;
using counts::Tally;

constexpr uint8_t kJmp = 0xe9;
constexpr uint8_t kShortJmp = 0xeb;
constexpr uint8_t kCall = 0xe8;
constexpr uint8_t kLoop = 0xe2;
constexpr uint8_t kJrcxz = 0xe3;
constexpr uint8_t kAddressSize = 0x67;
constexpr uint8_t kEscape = 0x0f;
constexpr uint8_t kJcc = 0x80;
constexpr uint8_t kJne = 0x85;
constexpr uint8_t kJge = 0x8d;  // Intel fuses this with an add, and not jns
// `loop` and `jrcxz` reach only 127 bytes. Three bytes into this eight-byte nop stands a `jmp` with
// a 32-bit displacement, so they can go anywhere and still fall through without a taken branch.
constexpr uint8_t kIntoNop = 3;
#define NOP_HIDING_JMP 0x0f, 0x1f, 0x84, kJmp

}  // namespace

Result<const Translation*, DecodeError> Translator::translate(const RegionRequest& request) {
  if (const auto planned = plan_region(decoder_, options_, request, region_); !planned)
    return planned.error();
  request_ = request;
  forward_branches_.clear();
  pending_calls_.clear();
  replacements_.clear();
  stripe_ = request.pc.raw ^ request.pc.raw >> 4;
  out_.begin(request.pc);
  emit_head(region_.blocks.front());
  for (size_t block = 0; block < region_.blocks.size(); block++) emit_block(block);
  emit_tail();
  return &out_.finish({request.pc, region_.end}, request.may_change);
}

EntryKind Translator::kind_of_head() const {
  const bool checks_at_once = request_.kind == EntryKind::Direct && region_.blocks.front().checks_budget;
  return checks_at_once ? EntryKind::Checked : request_.kind;
}

// A call arrives with the host's return address on the stack and the guest's in the carrier:
//     mov %rax, (%rsp)
//     mov %gs:spill, %rax
void Translator::emit_head(Block& first) {
  const EntryKind kind = request_.kind;
  if (kind == EntryKind::Indirect || kind == EntryKind::Return) return emit_table_entry(kind, first);
  out_.arrive(kind == EntryKind::Call ? kCarrier : Reg::None);
  if (kind == EntryKind::Call) {
    out_.hot().mov(Memory{Reg::Rsp}, kCarrier);
    emit_restore_unless_spared(kCarrier, first);
  }
  out_.add_entry({.prologue_size = static_cast<uint8_t>(out_.hot().size()), .kind = kind_of_head()});
}

// A jump table sends every target with the same low 16 bits here, so the entry compares.
//     mov   %rdi, %rsp            a return only: see emit_return
//     mov   -8(%rdi), %rdi
//     lea   1-pc(%rdi), %rcx
//     loop  find                  on Intel, where loop is slow: jrcxz over a jmp
//     mov   %r11, %rcx            if the block has no cheaper place for its check
//     bswap %rcx
//     jecxz find
//     mov   %gs:spill, %rcx
//     mov   %gs:spill, %rdi
void Translator::emit_table_entry(EntryKind kind, Block& block) {
  Assembler& code = out_.hot();
  Entry entry{.guest_offset = out_.place().guest_offset, .host_offset = code.size(), .kind = kind};
  const Reg carrier = kind == EntryKind::Return ? kReturnCarrier : kCarrier;
  out_.arrive(carrier, Reg::Rcx);
  if (kind == EntryKind::Return) {
    code.mov(Reg::Rsp, carrier);
    code.mov(carrier, Memory{carrier, -8});
  }
  const uint64_t addend = (options_.amd ? 1 : 0) - out_.pc().raw;
  if (out_.pc().raw <= INT32_MAX) {
    code.lea(Reg::Rcx, {carrier, static_cast<int32_t>(addend)});
  } else {
    code.mov(Reg::Rcx, addend);
    code.lea(Reg::Rcx, {.base = Reg::Rcx, .index = carrier});
  }
  entry.kill_offset = static_cast<uint8_t>(code.size() - entry.host_offset + (options_.amd ? 0 : 1));
  entry.kill_byte = options_.amd ? kShortJmp : 0;
  options_.amd ? code.bytes({kLoop, kIntoNop, NOP_HIDING_JMP}) : code.bytes({kJrcxz, 5, kJmp});
  const int jump_to_find = code.size() - 1;
  const std::byte* find =
      kind == EntryKind::Return ? skidless_routine_find_return : skidless_routine_find_indirect;
  out_.displacement_to(routine_address(find).raw);

  if (block.checks_budget && block.flag_spot == Block::kNone && !block.is_target) {
    out_.write_back();
    code.mov(Reg::Rcx, kCounterReg);
    code.bswap(Reg::Rcx);
    code.bytes({kAddressSize, kJrcxz, static_cast<uint8_t>(jump_to_find - (code.size() + 3))});
    block.checks_budget = false;
  }
  emit_restore_unless_spared(Reg::Rcx, block);
  emit_restore_unless_spared(carrier, block);
  entry.prologue_size = static_cast<uint8_t>(code.size() - entry.host_offset);
  out_.add_entry(entry);
}

// A register stays spilled if the block replaces it before any use, or would only spill it again.
void Translator::emit_restore_unless_spared(Reg reg, const Block& block) {
  const bool borrows_others = request_.may_change || request_.tripwires != nullptr ||
                              (block.checks_budget && block.flag_spot == Block::kNone);
  for (size_t i = block.first; i < block.end && !block.is_target && !borrows_others; i++) {
    const Instruction& instruction = region_.instructions[i];
    const auto [used, replaced, is_common] = decoder_.registers_of(instruction);
    if (!is_common || borrows_registers(instruction)) break;
    if (replaced == reg && !(block.checks_budget && i == block.flag_spot)) {
      replacements_.emplace_back(&instruction, reg);
      return;
    }
    if (used.has(reg)) break;
    const bool returns = instruction.flow == Flow::Return && instruction.popped == 0;
    if (returns && (reg == kReturnCarrier || reg == Reg::Rcx)) return;
    if (instruction.flow == Flow::IndirectJump && reg == kCarrier) return;
  }
  out_.restore(reg);
}

void Translator::emit_block(size_t index) {
  current_block_ = index;
  const Block& block = region_.blocks[index];
  const std::span<const Instruction> all = region_.instructions;
  // A branch to a call need not go through a region of its own.
  const bool lends_call = index > 0 && block.end == block.first + 1 && all[block.first].is_call() &&
                          shares_calls() && !(region_.ends_with_known_call && block.end == all.size());
  out_.at(block.first < all.size() ? all[block.first].pc : region_.end);
  if (block.is_target || lends_call) {
    settle();
    out_.arrive();
  }
  block_offsets_[index] = out_.hot().size();
  if (lends_call) out_.add_entry({out_.place().guest_offset, out_.hot().size(), 0, EntryKind::Direct});

  emit_log_entry(out_.pc().raw);

  Charge charge = -out_.place().ahead;
  for (size_t i = block.first; i < block.end; i++) charge += all[i].charge;
  const bool adds_in_memory = options_.count_blocks || charge.tallies != Charge{}.tallies;
  const bool at_spot =
      !striding() && block.flag_spot != Block::kNone && (block.checks_budget || adds_in_memory);
  if (!at_spot) emit_charge_keeping_flags(block, charge);

  for (size_t i = block.first; i < block.end; i++) {
    const Instruction& instruction = all[i];
    out_.at(instruction.pc);
    if (request_.may_change && (i == block.first || all[i - 1].stores)) emit_verification(i, block.end);
    emit_tripwires(instruction);
    if (at_spot && i == block.flag_spot) emit_charge_before(instruction, block, charge);
    // Nothing should come between a comparison and its branch: the CPU fuses them.
    if (i + 2 == block.end && all[i + 1].flow == Flow::Branch && !instruction.uses_counter_reg) {
      out_.hold(Holder::Counter);
    }
    &instruction == region_.branch_of(block) ? emit_branch(instruction, block)
                                             : emit_instruction(instruction);
  }
}

void Translator::emit_instruction(const Instruction& instruction) {
  if (instruction.is_nop || instruction.flow == Flow::Jump) {
    out_.place().ahead -= instruction.charge;
    return out_.skip();
  }
  if (instruction.loads_stack_pointer) emit_stack_pointer_log(offsetof(CallLog::Entry, called_from));
  if (instruction.uses_counter_reg) out_.hold(Holder::Guest);
  copy_instruction(out_, decoder_, instruction);
  if (instruction.writes_counter_reg) out_.changed_r11();
  for (const auto& [replacing, reg] : replacements_) {
    if (replacing == &instruction) out_.drop_spill(reg);
  }
  if (instruction.loads_stack_pointer) emit_stack_load_log();
  out_.place().ahead -= instruction.charge;
  if (instruction.is_popf) {
    // If that set the trap flag, the trap comes after this nop, and Cpu takes over the stepping.
    out_.at(instruction.next());
    out_.hot().nop();
    out_.mark(out_.hot().size());
    out_.hot().nop();
  }
}

// A step of one instruction is how a thread gets past them.
void Translator::emit_tripwires(const Instruction& instruction) {
  if (request_.tripwires != nullptr && request_.kind != EntryKind::Step1)
    request_.tripwires->emit_check(out_, instruction);
}

// Ends a region that no branch has ended, then adds what follows the main line.
void Translator::emit_tail() {
  const Instruction& last = region_.instructions.back();
  if (last.flow == Flow::Trap) {
    emit_trap(last);
  } else if (last.flow == Flow::Plain || last.is_conditional() ||
             (last.is_call() && !stepping() && !region_.ends_with_known_call)) {
    settle();
    emit_direct({kJmp}, region_.end, Block::kNone);
  }

  for (const auto& [site, call] : pending_calls_) {
    out_.hot().patch(site, out_.hot().size() - (site + 4));
    out_.place() = {};  // whatever the main line left spilled is not spilled here
    out_.at(call->pc);
    out_.arrive(kCarrier);
    out_.spill(Reg::Rcx);
    load_address(out_, Reg::Rcx, call->next());
    out_.hot().mov(Memory{Reg::Rsp}, Reg::Rcx);
    emit_indirect(*call, -8);
  }
  for (const auto& [site, block] : forward_branches_)
    out_.hot().patch(site, block_offsets_[block] - (site + 4));
}

// A system call that adds nothing but itself may be made without the runtime: see direct_call.h.
//     mov  %rcx, %gs:spill
//     mov  $next, %rcx
//     movl $id, %gs:exit
//     jmp  *%gs:syscall
void Translator::emit_trap(const Instruction& trap) {
  out_.at(trap.pc);
  if (request_.may_change) emit_verification(region_.instructions.size() - 1, region_.instructions.size());
  emit_tripwires(trap);
  settle();
  const bool may_be_direct = trap.trap.kind == TrapKind::Syscall && trap.length == 2 &&
                             trap.charge == Charge{.instructions = 1} && !stepping();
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

// Compares the guest's code with what it was, up to the next store, which could change the rest.
//     mov  %rax, %gs:spill
//     lahf; seto %al
//     mov  $pc, %r11
//     cmpl $bytes, offset(%r11)   for each one, two or four bytes
//     jne  stub
//     add  $0x7f, %al; sahf
//     mov  %gs:spill, %rax
void Translator::emit_verification(size_t first, size_t end) {
  const std::span<const Instruction> all = region_.instructions;
  size_t last = first;
  while (last + 1 < end && !all[last].stores) last++;
  const std::span<const uint8_t> expected(all[first].bytes, all[last].next() - all[first].pc);

  Assembler& code = out_.hot();
  out_.hold(Holder::Temporary);
  out_.spill(Reg::Rax);
  code.flags_to_ax();
  load_address(out_, kCounterReg, all[first].pc);
  out_.place().verifying = true;
  const uint16_t stale =
      out_.add_exit({.target = all[first].pc, .place = out_.place(), .kind = ExitKind::Stale});
  out_.mark(code.size());
  // Each load is aligned, since the guest may have set the alignment-check flag.
  for (size_t done = 0, width = 0; done < expected.size(); done += width) {
    const int alignment = std::min(2, std::countr_zero((all[first].pc + done).raw));
    width = std::min(size_t{1} << alignment, std::bit_floor(expected.size() - done));
    code.cmp({kCounterReg, static_cast<int32_t>(done)}, expected.subspan(done, width));
    code.bytes({kEscape, kJne});
    out_.displacement_to_stub(stale);
  }
  out_.place().verifying = false;
  code.flags_from_ax();
  out_.restore(Reg::Rax);
}

void Translator::emit_branch(const Instruction& branch, const Block& block) {
  if (branch.is_call() && shares_calls()) {
    out_.hold(Holder::Counter);
    if (region_.ends_with_known_call && &branch == &region_.instructions.back())
      return emit_jump_to_known_call(branch);
    out_.arrive();
    out_.add_entry({out_.place().guest_offset, out_.hot().size(), 0, EntryKind::CallSite});
  }
  emit_log_entry(BranchLog::entry_for(branch));
  if (options_.log_calls) emit_call_log(branch);
  if (branch.is_call()) return stepping() ? emit_stepped_call(branch) : emit_call(branch);
  if (branch.flow == Flow::Return) return emit_return(branch);
  if (branch.flow == Flow::IndirectJump) {
    if (request_.kind == EntryKind::Call && region_.is_forwarder()) emit_forward(branch);
    load_branch_target(out_, decoder_, branch);
    if (!stepping()) out_.spill(Reg::Rcx);
    return emit_indirect(branch, 0);
  }

  out_.hold(Holder::Counter);
  out_.place().ahead -= branch.charge;
  if (branch.flow == Flow::Jump) return emit_direct({kJmp}, branch.target, block.branch_block);
  if (branch.flow == Flow::Branch) {
    emit_direct({kEscape, static_cast<uint8_t>(kJcc | (branch.opcode & 15))}, branch.target,
                block.branch_block);
  } else {
    if (branch.short_address) out_.hot().bytes({kAddressSize});
    emit_direct({branch.opcode, kIntoNop, NOP_HIDING_JMP}, branch.target, block.branch_block);
  }
  if (options_.tallies.has(Tally::FallThrough)) out_.place().ahead[Tally::FallThrough] = -1;
}

// `block` is the target's, if that is in this region.
void Translator::emit_direct(std::initializer_list<uint8_t> opcode, GuestAddr target, uint8_t block) {
  Assembler& code = out_.hot();
  if (block != Block::kNone && block > current_block_) {
    code.bytes(opcode);
    forward_branches_.push_back({code.size(), block});
    return code.value(0);
  }
  out_.begin_patchable(opcode);
  const bool internal = block != Block::kNone;
  const EntryKind direct = region_.blocks[current_block_].owes_check ? EntryKind::Checked : EntryKind::Direct;
  const uint16_t exit = out_.add_exit({.target = target,
                                       .place = out_.place(),
                                       .kind = stepping() && !striding() ? ExitKind::Leave : ExitKind::Link,
                                       .entry = striding() ? EntryKind::Stride : direct,
                                       .site = code.size(),
                                       .internal = internal});
  internal ? out_.displacement_to_offset(block_offsets_[block]) : out_.displacement_to_stub(exit);
}

// A real call, so that the CPU predicts the return. The host's address that it pushes is replaced
// before any guest instruction runs.
//     mov  %rax, %gs:spill            mov  %rax, %gs:spill
//     mov  $return, %rax              mov  operand, %rax
//     call callee                     call tail           which replaces it and jumps on
void Translator::emit_call(const Instruction& call) {
  Assembler& code = out_.hot();
  if (call.flow == Flow::Call) {
    out_.hold(Holder::Counter);
    out_.spill(kCarrier);
    load_address(out_, kCarrier, call.next());
    out_.mark(code.size());
    out_.place().ahead -= call.charge;
    out_.begin_patchable({kCall});
    out_.displacement_to_stub(out_.add_exit({.target = call.target,
                                             .place = out_.place(),
                                             .kind = ExitKind::Link,
                                             .entry = EntryKind::Call,
                                             .site = code.size()}));
  } else {
    load_branch_target(out_, decoder_, call);
    out_.mark(code.size());
    out_.place().ahead -= call.charge;
    code.bytes({kCall});
    pending_calls_.push_back({code.size(), &call});
    code.value(0);
  }
  out_.at(call.next());
  emit_table_entry(EntryKind::Return, region_.blocks[current_block_ + 1]);
}

// A jump that the cache aims straight at the callee, or turns into `mov $n, %eax` if the pointer can change.
void Translator::emit_forward(const Instruction& jump) {
  if (!out_.is_spilled(kCarrier) || options_.log_branches) return;
  out_.hold(Holder::Counter);
  out_.begin_patchable({kJmp});
  out_.displacement_to_stub(out_.add_exit(
      {.target = jump.pc, .place = out_.place(), .kind = ExitKind::Forward, .site = out_.hot().size()}));
}

void Translator::emit_jump_to_known_call(const Instruction& call) {
  out_.begin_patchable({kJmp});
  out_.displacement_to_stub(out_.add_exit({.target = call.pc,
                                           .place = out_.place(),
                                           .kind = ExitKind::Link,
                                           .entry = EntryKind::CallSite,
                                           .site = out_.hot().size()}));
}

void Translator::emit_stepped_call(const Instruction& call) {
  const bool direct = call.flow == Flow::Call;
  if (!direct) load_branch_target(out_, decoder_, call);
  out_.spill(Reg::Rcx);
  load_address(out_, Reg::Rcx, call.next());
  out_.mark(out_.hot().size());
  out_.hot().push(Reg::Rcx);
  out_.place().ahead -= call.charge;
  if (!direct) return emit_indirect(call, -8);
  out_.restore(Reg::Rcx);
  out_.hold(Holder::Counter);
  emit_direct({kJmp}, call.target, Block::kNone);
}

// A real ret too, with the jump table as its stack: the guest's stack is only read.
//     mov    %rdi, %gs:spill
//     mov    %rcx, %gs:spill
//     pop    %rcx
//     movl   $id, %gs:exit
//     movzwl %cx, %ecx
//     mov    %rsp, %rdi
//     lea    table(%rip), %rsp
//     lea    (%rsp,%rcx,8), %rsp
//     ret
void Translator::emit_return(const Instruction& ret) {
  Assembler& code = out_.hot();
  const bool jumps = stepping() || ret.popped != 0;
  out_.hold(Holder::Counter);
  if (const Reg carrier = jumps ? kCarrier : kReturnCarrier; !out_.is_spilled(carrier)) out_.spill(carrier);
  if (!stepping() && !out_.is_spilled(Reg::Rcx)) out_.spill(Reg::Rcx);
  out_.mark(code.size());
  if (jumps) {
    code.pop(kCarrier);
    if (ret.popped != 0) code.lea(Reg::Rsp, {Reg::Rsp, ret.popped});
    return emit_indirect(ret, 8 + ret.popped);
  }
  code.pop(Reg::Rcx);
  out_.name_exit(dynamic_exit(ret, EntryKind::Return, 8));
  code.movzx16(Reg::Rcx, Reg::Rcx);
  code.mov(kReturnCarrier, Reg::Rsp);
  code.begin_lea_rip(Reg::Rsp);
  out_.displacement_to(layout::kReturnTable.raw);
  code.lea(Reg::Rsp, {.base = Reg::Rsp, .index = Reg::Rcx, .scale_shift = 3});
  code.ret();
}

// The target is in the carrier, and %rcx is spilled.
//     movl $id, %gs:exit
//     mov  $table/8, %rcx
//     mov  %ax, %cx
//     jmp  *(,%rcx,8)
void Translator::emit_indirect(const Instruction& branch, int32_t stack_change) {
  Assembler& code = out_.hot();
  out_.name_exit(dynamic_exit(branch, stepping() ? EntryKind::Direct : EntryKind::Indirect, stack_change));
  if (stepping()) {
    code.bytes({kJmp});
    out_.displacement_to(routine_address(skidless_routine_leave).raw);
  } else {
    code.mov(Reg::Rcx, layout::kIndirectTable.raw / 8);
    code.mov16(Reg::Rcx, kCarrier);
    code.jmp_through_rcx_times_8();
  }
  out_.place() = {};
}

// A branch to a non-canonical address faults at the branch, so each must say where it is.
Exit Translator::dynamic_exit(const Instruction& branch, EntryKind entry, int32_t stack_change) {
  Exit exit{.target = branch.pc, .place = out_.place(), .kind = ExitKind::Dynamic, .entry = entry};
  exit.place.ahead = branch.charge;
  exit.stack_change = stack_change;
  return exit;
}

}  // namespace skidless::x86
