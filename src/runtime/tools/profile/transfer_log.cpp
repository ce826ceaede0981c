#include "runtime/tools/profile/transfer_log.h"

#include "runtime/engine/guest_memory.h"

namespace skidless::profile {
namespace {

using counts::Slot;
using counts::Tally;
using engine::Holder;
using engine::Site;
using x86::Flow;
using x86::kCounterReg;
using x86::Memory;
using x86::Reg;

constexpr int32_t kPc = 16;
// A stack load at the top of a fragment takes two entries, and so does an empty block before a branch.
constexpr uint32_t kEntriesPerInstruction = 3;

std::vector<Tally> all_but(counts::TallySet tallies, std::optional<Tally> packed) {
  std::vector<Tally> rest;
  for (uint8_t tally = 0; tally < counts::kTallies; tally++) {
    if (tallies.has(Tally{tally}) && Tally{tally} != packed) rest.push_back(Tally{tally});
  }
  return rest;
}

x86::ThreadWord stripe_of(Tally tally, size_t stripe) {
  return {static_cast<int32_t>(offsetof(Slot, tallies) +
                               8 * (static_cast<size_t>(tally) * Slot::kStripes + stripe))};
}

// Whether it starts with `jmp *cell(%rip)`, or with the `push cell(%rip)` that leads to the dynamic linker.
bool starts_like_plt(GuestAddr start) {
  const auto bytes = engine::read_guest<std::array<char, 8>>(start).value_or(std::array<char, 8>{});
  std::string_view code(bytes.data(), bytes.size());
  if (code.starts_with("\xf3\x0f\x1e\xfa")) code.remove_prefix(4);  // endbr64
  if (code.starts_with('\xf2')) code.remove_prefix(1);              // bnd
  return code.starts_with("\xff\x25") || code.starts_with("\xff\x35");
}

}  // namespace

TransferLog::TransferLog(const FunctionBounds& bounds, counts::TallySet tallies)
    : Instrumentation({.name = "transfer log",
                       .sees_every_branch = true,
                       .reads_registers = true,
                       .trace_instructions = 1 << 15,
                       .trace_words_per_instruction = static_cast<uint32_t>(
                           kEntriesPerInstruction * (sizeof(Transfer) / 8 + std::popcount(tallies.bits)))}),
      packed(counts::packed_tally(tallies, counts::Event::Instructions)),
      in_memory(all_but(tallies, packed)),
      bounds_(bounds) {}

// A linker describes a whole PLT as one function, or not at all.
bool TransferLog::is_in_plt(const Site& site) const {
  const GuestRange function = bounds_.function_at(site.out.pc());
  return function.size() % 8 == 0 && starts_like_plt(function.empty() ? site.out.start() : function.start);
}

// Without it, nothing would say where a call of such code has led.
void TransferLog::emit_block_start(const Site& site, std::span<const x86::Instruction> /*block*/) {
  if (site.out.pc() == site.out.start() && bounds_.function_at(site.out.pc()).empty() && !is_in_plt(site))
    emit_entry(site, Transfer::Kind::Arrival, {});
}

// If the load faults, this is just left behind.
void TransferLog::emit_before(const Site& site, const x86::Instruction& instruction) {
  if (!instruction.loads_stack_pointer) return;
  site.out.hold(Holder::Temporary);
  site.out.hot().mov(kCounterReg, site.trace_cursor);
  site.out.hot().mov(Memory{kCounterReg, offsetof(Transfer, sp)}, Reg::Rsp);
}

void TransferLog::emit_after(const Site& site, const x86::Instruction& instruction) {
  if (instruction.loads_stack_pointer) emit_entry(site, Transfer::Kind::StackLoad, instruction.charge);
}

void TransferLog::emit_branch(const Site& site, const x86::Instruction& branch) {
  using enum Transfer::Kind;
  if (branch.is_call()) return emit_entry(site, Call, branch.charge);
  if (branch.flow == Flow::Return) return emit_entry(site, Return, branch.charge);
  if (branch.flow == Flow::IndirectJump)
    return emit_entry(site, is_in_plt(site) ? Stub : TailCall, branch.charge);
  const GuestRange own = bounds_.function_at(branch.pc);
  if (own.contains(branch.target)) return;
  if (const GuestRange other = bounds_.function_at(branch.target); other != own)
    emit_entry(site, other.start == branch.target || starts_like_plt(branch.target) ? TailCall : Jump,
               branch.charge);
}

//     mov  %rcx, %gs:spill
//     mov  %gs:cursor, %rcx
//     mov  %rsp, sp(%rcx)
//     mov  %r11, counter(%rcx)
//     movl $constant, field(%rcx)     three times
//     lea  size(%rcx), %rcx
//     mov  %rcx, %gs:cursor
//     mov  %gs:spill, %rcx
void TransferLog::emit_entry(const Site& site, Transfer::Kind kind, const counts::Charge& own) const {
  engine::Emitter& out = site.out;
  x86::Assembler& code = out.hot();
  counts::Charge early = out.place().ahead;
  early -= own;
  out.hold(Holder::Counter);
  out.spill(Reg::Rcx);
  code.mov(Reg::Rcx, site.trace_cursor);
  if (kind == Transfer::Kind::StackLoad) {
    // The next field overwrites the half that is not wanted.
    code.mov(Memory{Reg::Rcx, offsetof(Transfer, ebp)}, Reg::Rbp);
    code.mov(Memory{Reg::Rcx, offsetof(Transfer, loaded_sp)}, Reg::Rsp);
  } else {
    code.mov(Memory{Reg::Rcx, offsetof(Transfer, sp)}, Reg::Rsp);
  }
  if (early.instructions != 0) {
    out.hold(Holder::Temporary);
    const int32_t increment =
        packed ? (early.instructions << Slot::kCounterBits) + early[*packed] : early.instructions;
    code.lea(kCounterReg, {kCounterReg, -increment});
  }
  code.mov(Memory{Reg::Rcx, offsetof(Transfer, counter)}, kCounterReg);
  const GuestAddr pc = out.pc();
  const GuestRange function = bounds_.function_at(pc);
  code.mov32(Memory{Reg::Rcx, kPc}, static_cast<uint32_t>(pc.raw));
  code.mov32(Memory{Reg::Rcx, kPc + 4}, static_cast<uint32_t>(pc.raw >> 32) | static_cast<uint32_t>(kind)
                                                                                  << 16);
  code.mov32(Memory{Reg::Rcx, offsetof(Transfer, offset_in_function)},
             function.empty() ? Transfer::kNoFunction : static_cast<uint32_t>(pc - function.start));

  int32_t size = sizeof(Transfer);
  if (!in_memory.empty()) {
    out.hold(Holder::Temporary);
    out.spill(Reg::Rdx);
    for (const Tally tally : in_memory) {
      code.mov(kCounterReg, stripe_of(tally, 0));
      for (size_t stripe = 1; stripe < Slot::kStripes; stripe++) {
        code.mov(Reg::Rdx, stripe_of(tally, stripe));
        code.lea(kCounterReg, {kCounterReg, stripe == 1 ? -early[tally] : 0, Reg::Rdx});
      }
      code.mov(Memory{Reg::Rcx, std::exchange(size, size + 8)}, kCounterReg);
    }
    out.restore(Reg::Rdx);
  }
  code.lea(Reg::Rcx, {Reg::Rcx, size});
  code.mov(site.trace_cursor, Reg::Rcx);
  out.restore(Reg::Rcx);
}

}  // namespace skidless::profile
