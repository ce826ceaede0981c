#include "runtime/engine/instrumentation/debug_checks.h"

#include <algorithm>

#include "runtime/x86/opcodes.h"

namespace skidless::engine {
namespace {

constexpr size_t kMaxWrittenRanges = 6;
constexpr size_t kMaxReadRanges = 3;
constexpr uint64_t kLongestTestedRange = kGiB;

struct Test {
  MemoryOperand operand;
  GuestRange range;
};

// At most `max` ranges that cover these, and as little else as may be.
std::vector<GuestRange> cover(std::vector<GuestRange> ranges, size_t max) {
  std::ranges::sort(ranges, {}, &GuestRange::start);
  std::vector<GuestRange> apart;
  for (const GuestRange range : ranges) {
    if (apart.empty() || apart.back().end < range.start) apart.push_back(range);
    apart.back().end = std::max(apart.back().end, range.end);
  }
  while (apart.size() > max) {
    const auto gap_after = [&](size_t i) { return apart[i + 1].start - apart[i].end; };
    size_t nearest = 0;
    for (size_t i = 1; i + 1 < apart.size(); i++) nearest = gap_after(i) < gap_after(nearest) ? i : nearest;
    apart[nearest + 1].start = apart[nearest].start;
    apart.erase(apart.begin() + static_cast<ptrdiff_t>(nearest));
  }
  return apart;
}

bool can_be_emitted(const Test& test) {
  return Site::can_address(test.operand) && !test.operand.is_constant() &&
         test.range.size() <= kLongestTestedRange;
}

Exit exit_here(Emitter& out) {
  return {.target = out.pc(), .place = out.place(), .kind = ExitKind::DebugCheck};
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
void emit_test(const Site& site, const Test& test) {
  Emitter& out = site.out;
  Assembler& code = out.hot();
  MemoryOperand operand = test.operand;
  const GuestAddr first = test.range.start - (operand.size - 1);
  operand.displacement -= first.raw;
  site.address_to_rcx(operand, true);
  code.lea(Reg::Rcx, {Reg::Rcx, -static_cast<int32_t>(test.range.end - first)});
  code.invert(Reg::Rcx);
  code.bswap(Reg::Rcx);
  code.bytes({kAddressSize, kJrcxz, kIntoNop, NOP_HIDING_JMP});
  out.displacement_to_stub(out.add_exit(exit_here(out)));
  out.restore(Reg::Rcx);
}

}  // namespace

bool DebugChecks::watch(std::vector<GuestRange> written, std::vector<GuestRange> read) {
  written = cover(std::move(written), kMaxWrittenRanges);
  read = cover(std::move(read), kMaxReadRanges);
  written_.swap(written);
  read_.swap(read);
  return written_ != written || read_ != read;
}

void DebugChecks::emit_before(const Site& site, const Instruction& instruction) {
  // A step of one instruction is how a thread gets past them.
  if (site.kind == EntryKind::Step1) return;
  Emitter& out = site.out;
  std::vector<Test> tests;
  const auto add_tests = [&](const MemoryOperand& operand, const std::vector<GuestRange>& ranges) {
    for (const GuestRange range : ranges) {
      if (!operand.is_constant() || operand.range({}).overlaps(range)) tests.push_back({operand, range});
    }
  };
  if (!written_.empty() || !read_.empty()) {
    for (const MemoryOperand& operand : memory_operands(instruction.encoding(), instruction.pc)) {
      if (operand.writes) add_tests(operand, written_);
      if (operand.reads) add_tests(operand, read_);
    }
  }
  if (code.contains(instruction.pc) || (stops_at_stack_loads && instruction.loads_stack_pointer) ||
      !std::ranges::all_of(tests, can_be_emitted)) {
    out.hot().bytes({kJmp});
    return out.displacement_to_stub(out.add_exit(exit_here(out)));
  }
  for (const Test& test : tests) emit_test(site, test);
}

}  // namespace skidless::engine
