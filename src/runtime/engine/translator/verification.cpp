// Code that the guest can change without a system call compares its bytes with those that it was made from.
#include <cstring>

#include "base/fatal.h"
#include "runtime/engine/translator/operand_rewriter.h"
#include "runtime/engine/translator/translator.h"
#include "runtime/x86/opcodes.h"

namespace skidless::engine {
namespace {

// So many bytes repay the borrowing of a register for 64-bit constants.
constexpr size_t kMinForWideCompares = 13;
// A short jump reaches past the comparisons of so many.
constexpr size_t kMaxVerifiedAtOnce = 44;

struct Piece {
  size_t offset;
  size_t width;
};

// The last piece may overlap the one before. A step's pieces are aligned instead, for a guest that has set
// the alignment-check flag.
std::vector<Piece> pieces_of(GuestRange range, bool aligned) {
  std::vector<Piece> pieces;
  const size_t size = range.size();
  const size_t widest = !aligned && size >= kMinForWideCompares ? 8 : 4;
  for (size_t done = 0; done < size; done = pieces.back().offset + pieces.back().width) {
    const size_t left = size - done;
    // A 16-bit constant would stall Intel's decoders.
    size_t width = left == 1 || size < 4 ? 1 : left <= 4 ? 4 : widest;
    if (aligned && (left < 4 || (range.start + done).raw % 4 != 0)) width = 1;
    pieces.push_back({std::min(done, size - width), width});
  }
  return pieces;
}

}  // namespace

// One comparison covers all that runs from here until a store could change it. It ends where other paths
// join, and at a backward branch, which is likely to be taken. It also ends at a branch after a load, by
// which the guest may have learnt that another thread has changed the code.
size_t Translator::end_of_verification(size_t first) const {
  const std::span<const Instruction> all = fragment_.instructions;
  size_t end = first + 1;
  bool has_loaded = false;
  for (; end < all.size() && all[end].next() - all[first].pc <= kMaxVerifiedAtOnce; end++) {
    const Instruction& last = all[end - 1];
    has_loaded |= last.loads;
    const auto joins_here = [&](const Block& block) { return block.first == end && block.is_target; };
    if (last.stores || (last.is_conditional() && (has_loaded || last.target <= last.pc)) ||
        std::ranges::any_of(fragment_.blocks, joins_here))
      break;
  }
  return end;
}

//     mov  %rax, %gs:spill
//     lahf; seto %al
//     mov  $pc, %r11
//     cmpl $bytes, offset(%r11)   for each piece, or:  mov $bytes, %rcx; cmp %rcx, offset(%r11)
//     jne  stub                   all but the last go there by way of the last
//     add  $0x7f, %al; sahf
//     mov  %gs:spill, %rax
void Translator::emit_verification(size_t first) {
  if (!request_.may_change || first < verified_until_) return;
  verified_until_ = end_of_verification(first);
  const Instruction& start = fragment_.instructions[first];
  const GuestRange range{start.pc, fragment_.instructions[verified_until_ - 1].next()};
  const std::vector<Piece> pieces = pieces_of(range, stepping());
  const bool is_wide = pieces.front().width == sizeof(uint64_t);

  Assembler& code = out_.hot();
  out_.hold(Holder::Temporary);
  out_.spill(Reg::Rax);
  if (is_wide) out_.spill(Reg::Rcx);
  code.flags_to_ax();
  load_address(out_, kCounterReg, start.pc);
  out_.place().verifying = true;
  const uint16_t stale = out_.add_exit({.target = start.pc, .place = out_.place(), .kind = ExitKind::Stale});
  out_.mark(code.size());
  std::vector<uint16_t> short_jumps;
  for (const Piece& piece : pieces) {
    const Memory actual{kCounterReg, static_cast<int32_t>(piece.offset)};
    if (uint64_t expected = 0; piece.width == sizeof expected) {
      std::memcpy(&expected, start.bytes + piece.offset, sizeof expected);
      code.mov(Reg::Rcx, expected);
      code.cmp(actual, Reg::Rcx);
    } else {
      code.cmp(actual, {start.bytes + piece.offset, piece.width});
    }
    if (&piece == &pieces.back()) break;
    code.bytes({kShortJne, 0});
    short_jumps.push_back(code.size());
  }
  for (const uint16_t end : short_jumps) {
    if (code.size() - end > INT8_MAX) internal_error("a verification is too long for its short jumps");
    code.patch(end - 1, static_cast<int8_t>(code.size() - end));
  }
  code.bytes({kEscape, kJne});
  out_.displacement_to_stub(stale);
  out_.place().verifying = false;
  code.flags_from_ax();
  if (is_wide) out_.restore(Reg::Rcx);
  out_.restore(Reg::Rax);
}

}  // namespace skidless::engine
