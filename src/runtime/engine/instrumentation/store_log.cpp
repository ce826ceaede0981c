// An entry is an address with a tag in its top 16 bits: a signed displacement, and below that the logarithm
// of the size. With kSpecial for the size, the displacement is a Special, and more words may follow.
#include "runtime/engine/instrumentation/store_log.h"

#include <Zydis/Decoder.h>
#include <emmintrin.h>

#include <bit>

namespace skidless::engine {
namespace {

constexpr int kStoreTagShift = 48;
constexpr uint64_t kStoreAddressMask = (uint64_t{1} << kStoreTagShift) - 1;
constexpr int kSizeBits = 3;
constexpr uint16_t kSpecial = (1 << kSizeBits) - 1;
constexpr int64_t kTagReach = 1 << (15 - kSizeBits);
constexpr uint32_t kLongestPlainStore = 1 << (kSpecial - 1);

enum class Special : uint8_t {
  Anywhere,
  Stack,
  String,  // then %rdi after it, unless it has faulted
  Sized,   // then the size, and the segment's base
  Bit,     // then the operand's size, and the register that has the bit's number
};

constexpr uint16_t tag_of(Special special) { return static_cast<uint16_t>(special) << kSizeBits | kSpecial; }

// Whether it can take %rsp further than a frame's size.
bool may_move_stack(const ZydisDecodedInstruction& decoded, const ZydisDecodedOperand* operands) {
  if (decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE) return true;
  const auto writes_rsp = [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && general_of(operand.reg.value) == Reg::Rsp &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  };
  if (std::none_of(operands, operands + decoded.operand_count_visible, writes_rsp)) return false;
  return (decoded.mnemonic != ZYDIS_MNEMONIC_ADD && decoded.mnemonic != ZYDIS_MNEMONIC_SUB) ||
         operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

bool is_on_stack(const MemoryOperand& operand) {
  return operand.base == Reg::Rsp && operand.index == Reg::None && !operand.short_address &&
         operand.segment == MemoryOperand::Segment::None && operand.reach == MemoryOperand::Reach::Fixed;
}

bool is_global(const MemoryOperand& operand) {
  return operand.is_constant() && operand.reach == MemoryOperand::Reach::Fixed &&
         operand.range({}).clipped_to(kUnlogged) == operand.range({});
}

// Passes over entries that cannot concern a window, four at a time. It compares bits 16 to 47 of their
// addresses.
class Sieve {
 public:
  explicit Sieve(GuestRange window) {
    const uint64_t low = (std::max(window.start.raw, kMargin) - kMargin) >> kShift;
    const uint64_t high = (window.end.raw + kMargin) >> kShift;
    // SSE2 compares with signs.
    bias_ = _mm_set1_epi32(static_cast<int>(low + INT32_MIN));
    limit_ = _mm_set1_epi32(static_cast<int>(high - low + 1 + INT32_MIN));
  }

  // The first from `at` on that may, or one of the last three.
  size_t next(std::span<const uint64_t> trace, size_t at) const {
    for (; at + 4 <= trace.size(); at += 4) {
      const auto two = [&](size_t first) {
        return _mm_castsi128_ps(
            _mm_srli_epi64(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&trace[first])), kShift));
      };
      const __m128i addresses =
          _mm_castps_si128(_mm_shuffle_ps(two(at), two(at + 2), _MM_SHUFFLE(2, 0, 2, 0)));
      const __m128i tags = _mm_castps_si128(_mm_shuffle_ps(two(at), two(at + 2), _MM_SHUFFLE(3, 1, 3, 1)));
      const __m128i special = _mm_set1_epi32(kSpecial);
      const __m128i has_more = _mm_andnot_si128(_mm_cmpeq_epi32(tags, _mm_set1_epi32(tag_of(Special::Stack))),
                                                _mm_cmpeq_epi32(_mm_and_si128(tags, special), special));
      const __m128i is_near = _mm_cmplt_epi32(_mm_sub_epi32(addresses, bias_), limit_);
      if (const unsigned found = _mm_movemask_ps(_mm_castsi128_ps(_mm_or_si128(has_more, is_near)));
          found != 0)
        return at + std::countr_zero(found);
    }
    return at;
  }

 private:
  static constexpr int kShift = 16;
  static constexpr uint64_t kMargin = kTagReach + kLongestPlainStore;

  __m128i bias_;
  __m128i limit_;
};

class StoreLog final : public Instrumentation {
 public:
  constexpr StoreLog()
      : Instrumentation({.name = "store log",
                         .reads_registers = true,
                         .trace_instructions = 1 << 15,
                         .trace_words_per_instruction = 4}) {}

  void emit_before(const Site& site, const Instruction& instruction) override {
    moves_stack_ = false;
    string_.reset();
    // The runtime's own writes are seen by a WriteObserver, and a call stores to the stack.
    if (instruction.flow != Flow::Plain || instruction.is_nop) return;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, instruction.bytes, instruction.length, &decoded, operands)))
      return emit_anywhere(site);
    moves_stack_ = may_move_stack(decoded, operands);
    if (decoded.mnemonic == ZYDIS_MNEMONIC_ENTER) return;
    for (const MemoryOperand& operand : memory_operands(decoded, operands, instruction.pc)) {
      if (!operand.writes || operand.is_hint || is_on_stack(operand)) continue;
      if (is_global(operand)) continue;
      const bool is_bit =
          operand.reach == MemoryOperand::Reach::Unknown && decoded.meta.category == ZYDIS_CATEGORY_BITBYTE;
      emit_store(site, operand, is_bit ? general_of(operands[1].reg.value) : Reg::None);
    }
  }

  void emit_after(const Site& site, const Instruction& /*instruction*/) override {
    if (string_) site.log_address(*string_);
    if (moves_stack_) emit_register(site, Reg::Rsp, tag_of(Special::Stack));
  }

 private:
  static void emit_anywhere(const Site& site) {
    site.log(uint64_t{tag_of(Special::Anywhere)} << kStoreTagShift);
  }

  static void emit_address(const Site& site, const MemoryOperand& operand, uint16_t tag) {
    site.log_address(operand);
    site.out.hot().mov16(Memory{kCounterReg, -int32_t{sizeof tag}}, tag);
  }

  //     mov  %gs:cursor, %r11
  //     mov  reg, (%r11)
  //     movw $tag, 6(%r11)
  //     lea  8(%r11), %r11
  //     mov  %r11, %gs:cursor
  static void emit_register(const Site& site, Reg reg, uint16_t tag) {
    site.out.hold(Holder::Temporary);
    Assembler& code = site.out.hot();
    code.mov(kCounterReg, site.trace_cursor);
    code.mov(Memory{kCounterReg}, reg);
    code.mov16(Memory{kCounterReg, kStoreTagShift / 8}, tag);
    code.lea(kCounterReg, {kCounterReg, sizeof(uint64_t)});
    code.mov(site.trace_cursor, kCounterReg);
  }

  static void emit_plain(const Site& site, const MemoryOperand& operand) {
    const auto size_shift = static_cast<uint16_t>(std::bit_width(operand.size - 1));
    const auto displacement = static_cast<int64_t>(operand.displacement);
    const bool fits_tag = operand.base != Reg::None && operand.base != kCounterReg &&
                          operand.index == Reg::None && operand.segment == MemoryOperand::Segment::None &&
                          !operand.short_address && displacement >= -kTagReach && displacement < kTagReach;
    if (fits_tag)
      return emit_register(site, operand.base,
                           static_cast<uint16_t>(operand.displacement << kSizeBits | size_shift));
    if (!operand.is_constant()) return emit_address(site, operand, size_shift);
    site.log((operand.range({}).start.raw & kStoreAddressMask) | uint64_t{size_shift} << kStoreTagShift);
  }

  static void emit_segment_base(const Site& site, MemoryOperand::Segment segment) {
    if (segment != MemoryOperand::Segment::Gs) return site.log_address({.segment = segment});
    site.out.spill(Reg::Rcx);
    site.out.hot().mov(Reg::Rcx, word::kGuestGs);
    emit_register(site, Reg::Rcx, 0);
    site.out.restore(Reg::Rcx);
  }

  void emit_store(const Site& site, const MemoryOperand& operand, Reg bit) {
    if (Site::can_address(operand) && operand.size <= kLongestPlainStore) return emit_plain(site, operand);
    MemoryOperand offset = operand;
    offset.reach = MemoryOperand::Reach::Fixed;
    offset.segment = MemoryOperand::Segment::None;
    if (operand.reach == MemoryOperand::Reach::Repeated) {
      emit_address(site, offset, tag_of(Special::String));
      string_ = offset;
    } else if (operand.reach == MemoryOperand::Reach::Fixed) {
      emit_address(site, offset, tag_of(Special::Sized));
      site.log(operand.size);
      emit_segment_base(site, operand.segment);
    } else if (bit != Reg::None && operand.segment == MemoryOperand::Segment::None &&
               !operand.short_address) {
      emit_address(site, offset, tag_of(Special::Bit));
      site.log(operand.size);
      site.log_address({.base = bit});
    } else {
      emit_anywhere(site);
    }
  }

  // Of the instruction that is being translated.
  bool moves_stack_ = false;
  std::optional<MemoryOperand> string_;
};

}  // namespace

Instrumentation& store_log() {
  static constinit StoreLog log;
  return log;
}

size_t StoreObserver::read_special(uint64_t word, std::span<const uint64_t> rest,
                                   const Registers& registers) {
  const GuestAddr address{word & kStoreAddressMask};
  switch (static_cast<Special>(word >> (kStoreTagShift + kSizeBits))) {
    case Special::Anywhere: stored_anywhere(); break;
    case Special::Stack:
      if (window_.contains(address - 1)) stack_moved(address);
      break;
    case Special::String: {
      const GuestAddr end{rest.empty() ? registers[Reg::Rdi] : rest[0]};
      stored(end >= address ? GuestRange{address, end} : GuestRange{end, address + sizeof(uint64_t)});
      return rest.empty() ? 0 : 1;
    }
    case Special::Sized:
      stored(GuestRange::sized({(address.raw + rest[1]) & kStoreAddressMask}, rest[0]));
      return 2;
    case Special::Bit: {
      const uint64_t unused = 64 - 8 * rest[0];
      const int64_t byte = static_cast<int64_t>(rest[1] << unused) >> (unused + 3);
      stored(GuestRange::sized({(address.raw + byte) & kStoreAddressMask}, 1));
      return 2;
    }
  }
  return 0;
}

void StoreObserver::read(std::span<uint64_t> trace, const Registers& registers, bool /*faulted*/) {
  if (window_.empty()) return;
  const GuestAddr lowest = window_.start - kLongestPlainStore;
  const uint64_t reach = window_.end - lowest;
  const Sieve sieve(window_);
  for (size_t i = 0; (i = sieve.next(trace, i)) < trace.size(); i++) {
    const uint64_t word = trace[i];
    const uint64_t size_shift = word >> kStoreTagShift & kSpecial;
    const int64_t displacement = static_cast<int64_t>(word) >> (kStoreTagShift + kSizeBits);
    const GuestAddr address{(word + displacement) & kStoreAddressMask};
    if (size_shift == kSpecial) {
      i += read_special(word, trace.subspan(i + 1), registers);
    } else if (address - lowest < reach) {
      stored(GuestRange::sized(address, uint64_t{1} << size_shift));
    }
  }
}

}  // namespace skidless::engine
