// What only a hot trace has: inlined calls and returns, guards, and side exits.
#include "runtime/engine/translator/operand_rewriter.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {

// The guest's stack gets its return address as ever, but the CPU sees neither a call nor a return.
//     push $return                    lea 8(%rsp), %rsp
void Translator::emit_inlined(size_t index) {
  const Instruction& branch = fragment_.instructions[index];
  Assembler& code = out_.hot();
  if (fragment_.is_guarded(index)) emit_guard(index);
  instrument(&Instrumentation::emit_before, branch);
  instrument(&Instrumentation::emit_branch, branch);
  if (branch.flow == Flow::Return) code.lea(Reg::Rsp, {Reg::Rsp, 8});
  if (branch.is_call()) {
    out_.mark(code.size());
    if (branch.next().raw <= INT32_MAX) {
      code.push(static_cast<int32_t>(branch.next().raw));
    } else {
      code.begin_push_rip();
      constants_.push_back({code.size(), branch.next().raw});
      code.value(0);
    }
  }
  out_.place().ahead -= branch.charge;
  out_.skip();
}

// Leaves before the branch unless it goes where the trace does. It cannot change the flags.
//     mov   %rcx, %gs:spill
//     mov   operand, %rcx
//     lea   -low(%rcx), %rcx      for an address above 2 GiB
//     bswap %rcx
//     lea   1-rest(%rcx), %rcx
//     loop  side_exit             on Intel: jrcxz over a jmp
//     mov   %gs:spill, %rcx
void Translator::emit_guard(size_t index) {
  const Instruction& branch = fragment_.instructions[index];
  Assembler& code = out_.hot();
  if (branch.flow == Flow::Return) {
    out_.hold(Holder::Counter);
    out_.spill(Reg::Rcx);
    out_.mark(code.size());
    code.mov(Reg::Rcx, Memory{Reg::Rsp});
  } else {
    load_branch_target(out_, decoder_, branch, Reg::Rcx);
  }
  uint64_t rest = fragment_.pc_after(index).raw;
  if (rest > INT32_MAX) {
    const auto clears_low_half = static_cast<int32_t>(-rest);
    code.lea(Reg::Rcx, {Reg::Rcx, clears_low_half});
    code.bswap(Reg::Rcx);
    rest = __builtin_bswap64(rest + static_cast<uint64_t>(int64_t{clears_low_half}));
  }
  for (; rest > INT32_MAX; rest -= INT32_MAX) code.lea(Reg::Rcx, {Reg::Rcx, -INT32_MAX});
  code.lea(Reg::Rcx, {Reg::Rcx, rcx_at_match() - static_cast<int32_t>(rest)});
  begin_jump_unless_matched();
  add_side_exit(index, branch.pc, EntryKind::Checked);
  out_.restore(Reg::Rcx);
}

// Writes the displacement of a branch that leaves the instruction at `index` for `target`.
void Translator::add_side_exit(size_t index, GuestAddr target, EntryKind entry) {
  side_exits_.push_back({out_.place(), target, out_.hot().size(), entry, fragment_.courses[index].depth});
  out_.hot().value(0);
}

// Takes back what was charged ahead. The return of an inlined call will now be a real one, so a call that
// leads nowhere keeps the CPU's stack of returns in step.
//     lea  -n(%r11), %r11
//     mov  %rsp, %gs:jump
//     mov  %gs:host_sp, %rsp
//     call 1f; int3; 1:           for each inlined call that is open
//     mov  %gs:jump, %rsp
//     jmp  target
void Translator::emit_side_exits() {
  Assembler& code = out_.hot();
  for (const SideExit& exit : side_exits_) {
    code.patch(exit.site, code.size() - (exit.site + 4));
    out_.place() = exit.place;
    out_.changed_r11();
    if (out_.is_spilled(Reg::Rcx)) out_.restore(Reg::Rcx);
    settle();
    if (exit.depth > 0) {
      code.mov(word::kJump, Reg::Rsp);
      code.mov(Reg::Rsp, word::kHostSp);
      for (int open = 0; open < exit.depth; open++) code.bytes({kCall, 1, 0, 0, 0, kInt3});
      code.mov(Reg::Rsp, word::kJump);
    }
    emit_link({kJmp}, exit.target, exit.entry);
  }
}

// They are aligned, for a guest that has set the alignment-check flag.
void Translator::emit_constants() {
  Assembler& code = out_.hot();
  for (const auto& [site, constant] : constants_) {
    while (code.size() % sizeof constant != 0 && !out_.has_overflowed()) code.value(kInt3);
    code.patch(site, code.size() - (site + 4));
    code.value(constant);
  }
}

}  // namespace skidless::engine
