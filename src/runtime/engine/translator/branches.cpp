// Entries, and the branches that lead to them.
#include "runtime/engine/cache/layout.h"
#include "runtime/engine/translator/operand_rewriter.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {

EntryKind Translator::kind_of_head() const {
  const bool checks_at_once = request_.kind == EntryKind::Direct && fragment_.blocks.front().checks_budget;
  return checks_at_once ? EntryKind::Checked : request_.kind;
}

// A call arrives with the host's return address on the stack and the guest's in the address register:
//     mov %rax, (%rsp)
//     mov %gs:spill, %rax
void Translator::emit_head(Block& first) {
  const EntryKind kind = request_.kind;
  if (kind == EntryKind::Indirect || kind == EntryKind::Return) return emit_table_entry(kind, first);
  out_.arrive(kind == EntryKind::Call ? kAddressReg : Reg::None);
  if (kind == EntryKind::Call) {
    out_.hot().mov(Memory{Reg::Rsp}, kAddressReg);
    emit_restore_unless_spared(kAddressReg, first);
  }
  out_.add_entry({.prologue_size = static_cast<uint8_t>(out_.hot().size()), .kind = kind_of_head()});
}

// A jump table sends every target with the same low 16 bits here, so the entry compares.
//     mov   %rdi, %rsp            a return only: see emit_return
//     mov   -8(%rdi), %rdi
//     lea   1-pc(%rdi), %rcx
//     loop  find                  on Intel, where loop is slow: jrcxz over a jmp
//     mov   %r11, %gs:counter     if the block has no cheaper place for its check
//     movzwl %gs:counter+6, %ecx
//     jrcxz find
//     mov   %gs:spill, %rcx
//     mov   %gs:spill, %rdi
void Translator::emit_table_entry(EntryKind kind, Block& block) {
  Assembler& code = out_.hot();
  Entry entry{.guest_offset = out_.place().guest_offset, .host_offset = code.size(), .kind = kind};
  const Reg address_reg = kind == EntryKind::Return ? kReturnAddressReg : kAddressReg;
  out_.arrive(address_reg, Reg::Rcx);
  if (kind == EntryKind::Return) {
    code.mov(Reg::Rsp, address_reg);
    code.mov(address_reg, Memory{address_reg, -8});
  }
  const uint64_t addend = rcx_at_match() - out_.pc().raw;
  if (out_.pc().raw <= INT32_MAX) {
    code.lea(Reg::Rcx, {address_reg, static_cast<int32_t>(addend)});
  } else {
    code.mov(Reg::Rcx, addend);
    code.lea(Reg::Rcx, {.base = Reg::Rcx, .index = address_reg});
  }
  entry.kill_offset = static_cast<uint8_t>(code.size() - entry.host_offset + (options_.amd ? 0 : 1));
  entry.kill_byte = options_.amd ? kShortJmp : 0;
  begin_jump_unless_matched();
  const int jump_to_find = code.size() - 1;
  const std::byte* find =
      kind == EntryKind::Return ? skidless_routine_find_return : skidless_routine_find_indirect;
  out_.displacement_to(routine_address(find).raw);

  if (block.checks_budget && block.flag_spot == Block::kNone && !block.is_target) {
    out_.write_back();
    code.movzx16(Reg::Rcx, word::kCounterTop);
    code.bytes({kJrcxz, static_cast<uint8_t>(jump_to_find - (code.size() + 2))});
    block.checks_budget = false;
  }
  emit_restore_unless_spared(Reg::Rcx, block);
  emit_restore_unless_spared(address_reg, block);
  entry.prologue_size = static_cast<uint8_t>(code.size() - entry.host_offset);
  out_.add_entry(entry);
}

// It falls through if %rcx is rcx_at_match(). The caller writes the displacement.
void Translator::begin_jump_unless_matched() {
  Assembler& code = out_.hot();
  options_.amd ? code.bytes({kLoop, kIntoNop, NOP_HIDING_JMP}) : code.bytes({kJrcxz, 5, kJmp});
}

// A register stays spilled if the block replaces it before any use, or would only spill it again.
void Translator::emit_restore_unless_spared(Reg reg, const Block& block) {
  const bool borrows_others = request_.may_change || any(&Instrumentation::Traits::reads_registers) ||
                              (block.checks_budget && block.flag_spot == Block::kNone);
  for (size_t i = block.first; i < block.end && !block.is_target && !borrows_others; i++) {
    const Instruction& instruction = fragment_.instructions[i];
    const auto [used, replaced, is_common] = decoder_.registers_of(instruction);
    if (!is_common || borrows_registers(instruction) || fragment_.is_guarded(i)) break;
    if (replaced == reg && !(block.checks_budget && i == block.flag_spot)) {
      replacements_.emplace_back(&instruction, reg);
      return;
    }
    if (used.has(reg)) break;
    const bool returns = instruction.flow == Flow::Return && instruction.popped == 0;
    if (returns && (reg == kReturnAddressReg || reg == Reg::Rcx)) return;
    if (instruction.flow == Flow::IndirectJump && reg == kAddressReg) return;
  }
  out_.restore(reg);
}

void Translator::emit_branch(const Instruction& branch, const Block& block) {
  if (branch.is_call() && shares_calls()) {
    out_.hold(Holder::Counter);
    if (fragment_.ends_with_known_call && &branch == &fragment_.instructions.back())
      return emit_jump_to_known_call(branch);
    out_.arrive();
    out_.add_entry({out_.place().guest_offset, out_.hot().size(), 0, EntryKind::CallSite});
    instrument(&Instrumentation::emit_before, branch);
  }
  instrument(&Instrumentation::emit_branch, branch);
  if (branch.is_call()) return stepping() ? emit_stepped_call(branch) : emit_call(branch);
  if (branch.flow == Flow::Return) return emit_return(branch);
  if (branch.flow == Flow::IndirectJump) {
    if (request_.kind == EntryKind::Call && fragment_.is_forwarder()) emit_forward(branch);
    load_branch_target(out_, decoder_, branch);
    if (!stepping()) out_.spill(Reg::Rcx);
    return emit_indirect(branch, 0);
  }

  out_.hold(Holder::Counter);
  out_.place().ahead -= branch.charge;
  if (branch.flow == Flow::Jump) return emit_direct({kJmp}, branch.target, block.branch_block);
  if (branch.flow == Flow::Branch) {
    emit_jcc(branch, block);
  } else {
    if (branch.short_address) out_.hot().bytes({kAddressSize});
    emit_direct({branch.opcode, kIntoNop, NOP_HIDING_JMP}, branch.target, block.branch_block);
  }
  instrument(&Instrumentation::emit_not_taken);
}

// Where a hot trace has charged ahead, or has inlined a call, it can leave only by a side exit.
void Translator::emit_jcc(const Instruction& branch, const Block& block) {
  const auto jcc = static_cast<uint8_t>(kJcc | (branch.opcode & 15));
  const size_t index = block.end - 1;
  const bool is_settled = out_.place().ahead.instructions == 0 && fragment_.courses[index].depth == 0;
  if (is_settled || block.branch_block != Block::kNone)
    return emit_direct({kEscape, jcc}, branch.target, block.branch_block);
  out_.hot().bytes({kEscape, jcc});
  add_side_exit(index, branch.target, kind_of_successor());
}

// `block` is the target's, if that is in this fragment.
void Translator::emit_direct(std::initializer_list<uint8_t> opcode, GuestAddr target, uint8_t block) {
  Assembler& code = out_.hot();
  if (block != Block::kNone && block > current_block_) {
    code.bytes(opcode);
    forward_branches_.push_back({code.size(), block});
    return code.value(0);
  }
  emit_link(opcode, target, kind_of_successor(), block);
}

EntryKind Translator::kind_of_successor() const {
  if (striding()) return EntryKind::Stride;
  return fragment_.blocks[current_block_].owes_check ? EntryKind::Checked : EntryKind::Direct;
}

// A branch that the cache can patch. It starts out linked only to an earlier `block` of this fragment.
void Translator::emit_link(std::initializer_list<uint8_t> opcode, GuestAddr target, EntryKind entry,
                           uint8_t block) {
  out_.begin_patchable(opcode);
  const bool internal = block != Block::kNone;
  const uint16_t exit = out_.add_exit({.target = target,
                                       .place = out_.place(),
                                       .kind = stepping() && !striding() ? ExitKind::Leave : ExitKind::Link,
                                       .entry = entry,
                                       .site = out_.hot().size(),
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
    out_.spill(kAddressReg);
    load_address(out_, kAddressReg, call.next());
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
  emit_table_entry(EntryKind::Return, fragment_.blocks[current_block_ + 1]);
}

// A jump that the cache aims straight at the callee, or turns into `mov $n, %eax` if the pointer can change.
void Translator::emit_forward(const Instruction& jump) {
  if (!out_.is_spilled(kAddressReg) || any(&Instrumentation::Traits::sees_every_branch)) return;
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
  if (const Reg address_reg = jumps ? kAddressReg : kReturnAddressReg; !out_.is_spilled(address_reg))
    out_.spill(address_reg);
  if (!stepping() && !out_.is_spilled(Reg::Rcx)) out_.spill(Reg::Rcx);
  out_.mark(code.size());
  if (jumps) {
    code.pop(kAddressReg);
    if (ret.popped != 0) code.lea(Reg::Rsp, {Reg::Rsp, ret.popped});
    return emit_indirect(ret, 8 + ret.popped);
  }
  code.pop(Reg::Rcx);
  out_.name_exit(dynamic_exit(ret, EntryKind::Return, 8));
  code.movzx16(Reg::Rcx, Reg::Rcx);
  code.mov(kReturnAddressReg, Reg::Rsp);
  code.begin_lea_rip(Reg::Rsp);
  out_.displacement_to(layout::kReturnTable.raw);
  code.lea(Reg::Rsp, {.base = Reg::Rsp, .index = Reg::Rcx, .scale_shift = 3});
  code.ret();
}

// The target is in the address register, and %rcx is spilled.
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
    code.mov16(Reg::Rcx, kAddressReg);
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

}  // namespace skidless::engine
