#include "runtime/engine/instrumentation/debug_checks.h"

#include <algorithm>

#include "runtime/engine/translator/emitter.h"
#include "runtime/x86/memory_operands.h"
#include "runtime/x86/opcodes.h"

namespace skidless::x86 {
namespace {

constexpr size_t kMostWrittenRanges = 6;
constexpr size_t kMostReadRanges = 3;
constexpr uint64_t kLongestTestedRange = kGiB;

struct Test {
  MemoryOperand operand;
  GuestRange range;
};

// At most `most` ranges that cover these, and as little else as may be.
std::vector<GuestRange> cover(std::vector<GuestRange> ranges, size_t most) {
  std::ranges::sort(ranges, {}, &GuestRange::start);
  std::vector<GuestRange> apart;
  for (const GuestRange range : ranges) {
    if (apart.empty() || apart.back().end < range.start) apart.push_back(range);
    apart.back().end = std::max(apart.back().end, range.end);
  }
  while (apart.size() > most) {
    const auto gap_after = [&](size_t i) { return apart[i + 1].start - apart[i].end; };
    size_t nearest = 0;
    for (size_t i = 1; i + 1 < apart.size(); i++) nearest = gap_after(i) < gap_after(nearest) ? i : nearest;
    apart[nearest + 1].start = apart[nearest].start;
    apart.erase(apart.begin() + static_cast<ptrdiff_t>(nearest));
  }
  return apart;
}

bool is_constant(const MemoryOperand& operand) {
  return operand.reach == MemoryOperand::Reach::Fixed && operand.segment == MemoryOperand::Segment::None &&
         operand.base == Reg::None && operand.index == Reg::None;
}

bool can_be_emitted(const Test& test) {
  const MemoryOperand& operand = test.operand;
  if (operand.reach != MemoryOperand::Reach::Fixed || operand.segment == MemoryOperand::Segment::Gs)
    return false;
  if (is_constant(operand) || test.range.size() > kLongestTestedRange) return false;
  // The base of FS takes the place of a register, and goes through %rcx.
  return operand.segment == MemoryOperand::Segment::None ||
         ((operand.base == Reg::None || operand.index == Reg::None) && operand.base != Reg::Rcx &&
          operand.index != Reg::Rcx);
}

//     lea displacement(base,index,scale), %ecx
void emit_low_address(Assembler& code, MemoryOperand operand, uint32_t displacement) {
  if (operand.segment == MemoryOperand::Segment::Fs) {
    code.bytes({0xf3, 0x48, 0x0f, 0xae, 0xc1});  // rdfsbase %rcx
    if (operand.base != Reg::None) operand.scale_shift = 0;
    (operand.base == Reg::None ? operand.base : operand.index) = Reg::Rcx;
  }
  const bool has_base = operand.base != Reg::None;
  const auto base = static_cast<unsigned>(has_base ? operand.base : Reg::Rbp);
  const auto index = static_cast<unsigned>(operand.index != Reg::None ? operand.index : Reg::Rsp);
  code.bytes({static_cast<uint8_t>(0x40 | index >> 3 << 1 | base >> 3), 0x8d,
              static_cast<uint8_t>(has_base ? 0x8c : 0x0c),
              static_cast<uint8_t>(operand.scale_shift << 6 | (index & 7) << 3 | (base & 7))});
  code.value(displacement);
}

Exit exit_here(Emitter& out) {
  return {.target = out.pc(), .place = out.place(), .kind = ExitKind::Tripwire};
}

// The access meets the range if it starts at one of `length` addresses from `first` on. Only their low
// 32 bits are compared.
//     mov   %rcx, %gs:spill
//     lea   operand-first, %ecx
//     lea   -length(%rcx), %rcx     the high half is all ones if it does, and otherwise zero
//     not   %rcx
//     bswap %rcx
//     jecxz stub
//     mov   %gs:spill, %rcx
// Preserves the guest's registers and flags.
void emit_test(Emitter& out, const Test& test) {
  const MemoryOperand& operand = test.operand;
  const GuestAddr first = test.range.start - (operand.size - 1);
  Assembler& code = out.hot();
  if (operand.base == kCounterReg || operand.index == kCounterReg) out.hold(Holder::Guest);
  out.spill(Reg::Rcx);
  emit_low_address(code, operand, static_cast<uint32_t>(operand.displacement - first.raw));
  code.lea(Reg::Rcx, {Reg::Rcx, -static_cast<int32_t>(test.range.end - first)});
  code.bytes({0x48, 0xf7, 0xd1});
  code.bswap(Reg::Rcx);
  code.bytes({kAddressSize, kJrcxz, kIntoNop, NOP_HIDING_JMP});
  out.displacement_to_stub(out.add_exit(exit_here(out)));
  out.restore(Reg::Rcx);
}

}  // namespace

bool Tripwires::watch(std::vector<GuestRange> written, std::vector<GuestRange> read) {
  written = cover(std::move(written), kMostWrittenRanges);
  read = cover(std::move(read), kMostReadRanges);
  written_.swap(written);
  read_.swap(read);
  return written_ != written || read_ != read;
}

void Tripwires::emit_check(Emitter& out, const Instruction& instruction) const {
  std::vector<Test> tests;
  const auto add_tests = [&](const MemoryOperand& operand, const std::vector<GuestRange>& ranges) {
    for (const GuestRange range : ranges) {
      if (!is_constant(operand) || operand.range({}).overlaps(range)) tests.push_back({operand, range});
    }
  };
  if (!written_.empty() || !read_.empty()) {
    for (const MemoryOperand& operand : memory_operands(instruction.encoding(), instruction.pc)) {
      if (operand.writes) add_tests(operand, written_);
      if (operand.reads) add_tests(operand, read_);
    }
  }
  if (code.contains(instruction.pc) || !std::ranges::all_of(tests, can_be_emitted)) {
    out.hot().bytes({kJmp});
    return out.displacement_to_stub(out.add_exit(exit_here(out)));
  }
  for (const Test& test : tests) emit_test(out, test);
}

}  // namespace skidless::x86
