#include "classify.h"

#include <Zydis/Decoder.h>

#include <algorithm>
#include <optional>

namespace skidless::engine::test {
namespace {

using counts::Event;

enum class Access : uint8_t { None, Load, Store, Both };

struct Fields {
  ZydisOpcodeMap map;
  unsigned opcode;
  unsigned digit;  // ModRM's reg field
  bool names_memory;
  bool is_legacy;
  bool has_f3;
  bool has_f2;
  bool short_address;
  uint8_t length;

  bool is(std::initializer_list<unsigned> opcodes) const { return std::ranges::count(opcodes, opcode) != 0; }
  bool in(unsigned first, unsigned last) const { return opcode >= first && opcode <= last; }
  bool digit_is(std::initializer_list<unsigned> digits) const {
    return std::ranges::count(digits, digit) != 0;
  }
};

std::optional<Fields> fields_of(std::span<const uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction split;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &split))) {
    return std::nullopt;
  }
  const auto has = [&](uint8_t prefix) {
    return std::ranges::count(bytes.first(split.raw.prefix_count), prefix) != 0;
  };
  const bool evex_f3 = split.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && split.raw.evex.pp == 2;
  const bool vex_f3 = split.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && split.raw.vex.pp == 2;
  return Fields{.map = split.opcode_map,
                .opcode = split.opcode,
                .digit = split.raw.modrm.reg,
                .names_memory = split.raw.modrm.offset != 0 && split.raw.modrm.mod != 3,
                .is_legacy = split.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY,
                .has_f3 = has(0xf3) || vex_f3 || evex_f3,
                .has_f2 = has(0xf2),
                .short_address = has(0x67),
                .length = split.length};
}

Access x87_operand(const Fields& f) {
  const bool stores = (f.is({0xd9, 0xdb, 0xdd, 0xdf}) && f.digit_is({1, 2, 3, 6, 7}));
  return stores ? Access::Store : Access::Load;
}

Access one_byte_operand(const Fields& f) {
  constexpr unsigned kCompare = 7;
  if (f.opcode < 0x40) return (f.opcode & 2) != 0 || f.opcode >> 3 == kCompare ? Access::Load : Access::Both;
  if (f.in(0x80, 0x83)) return f.digit == kCompare ? Access::Load : Access::Both;
  if (f.is({0x86, 0x87, 0xc0, 0xc1, 0xfe}) || f.in(0xd0, 0xd3)) return Access::Both;
  if (f.is({0x88, 0x89, 0x8c, 0x8f, 0xc6, 0xc7})) return Access::Store;
  if (f.opcode == 0x8d) return Access::None;
  if (f.in(0xd8, 0xdf)) return x87_operand(f);
  if (f.is({0xf6, 0xf7})) return f.digit_is({2, 3}) ? Access::Both : Access::Load;
  return f.opcode == 0xff && f.digit_is({0, 1}) ? Access::Both : Access::Load;
}

Access two_byte_operand(const Fields& f) {
  if (f.opcode == 0x0d || f.in(0x18, 0x1f)) return Access::None;
  if (f.opcode == 0xae) {
    if (f.digit == 7) return Access::None;
    return f.digit_is({0, 3}) ? Access::Store : Access::Load;
  }
  if (f.is({0x11, 0x13, 0x17, 0x29, 0x2b, 0x7f, 0xc3, 0xd6, 0xe7})) return Access::Store;
  if (f.opcode == 0x7e) return f.has_f3 ? Access::Load : Access::Store;
  if (f.in(0x90, 0x9f)) return f.is_legacy || f.opcode == 0x91 ? Access::Store : Access::Load;
  if (f.opcode == 0xba) return f.digit == 4 ? Access::Load : Access::Both;
  const bool updates = f.is({0xa4, 0xa5, 0xab, 0xac, 0xad, 0xb0, 0xb1, 0xb3, 0xbb, 0xc0, 0xc1, 0xc7});
  return updates ? Access::Both : Access::Load;
}

// What it does to the memory that ModRM names.
Access named_access(const Fields& f) {
  if (!f.names_memory) return Access::None;
  bool stores = false;
  switch (f.map) {
    case ZYDIS_OPCODE_MAP_DEFAULT: return one_byte_operand(f);
    case ZYDIS_OPCODE_MAP_0F: return two_byte_operand(f);
    case ZYDIS_OPCODE_MAP_0F38:
      stores = f.is({0x2e, 0x2f, 0x8e}) || f.in(0xa0, 0xa3) || (f.opcode == 0xf1 && !f.has_f2);
      break;
    default: stores = f.in(0x14, 0x17) || f.is({0x19, 0x1b, 0x1d, 0x39, 0x3b});
  }
  return stores ? Access::Store : Access::Load;
}

// What it does to the stack, to strings and to absolute addresses.
Access implied_access(const Fields& f) {
  if (f.map != ZYDIS_OPCODE_MAP_DEFAULT) return Access::None;
  if (f.is({0xa4, 0xa5})) return Access::Both;
  if (f.in(0x50, 0x57) || f.is({0x68, 0x6a, 0x9c, 0xa2, 0xa3, 0xaa, 0xab, 0xc8, 0xe8}) ||
      (f.opcode == 0xff && f.digit_is({2, 6}))) {
    return Access::Store;
  }
  const bool loads = f.in(0x58, 0x5f) || f.in(0xac, 0xaf) ||
                     f.is({0x8f, 0x9d, 0xa0, 0xa1, 0xa6, 0xa7, 0xc2, 0xc3, 0xc9, 0xd7});
  return loads ? Access::Load : Access::None;
}

bool condition_holds(unsigned code, uint64_t flags) {
  const auto bit = [&](int number) { return (flags >> number & 1) != 0; };
  const bool carry = bit(0);
  const bool zero = bit(6);
  const bool less = bit(7) != bit(11);
  const std::array holds{bit(11), carry, zero, carry || zero, bit(7), bit(2), less, less || zero};
  return holds[code >> 1 & 7] != ((code & 1) != 0);
}

// Whether it is taken, if it is a conditional branch.
std::optional<bool> conditional_outcome(const Fields& f, const Registers& before) {
  constexpr unsigned kZero = 4;
  if (!f.is_legacy) return std::nullopt;
  const bool one_byte = f.map == ZYDIS_OPCODE_MAP_DEFAULT;
  if (one_byte ? f.in(0x70, 0x7f) : f.map == ZYDIS_OPCODE_MAP_0F && f.in(0x80, 0x8f)) {
    return condition_holds(f.opcode, before.flags);
  }
  if (!one_byte || !f.in(0xe0, 0xe3)) return std::nullopt;
  const uint64_t count = before[Reg::Rcx] & (f.short_address ? UINT32_MAX : UINT64_MAX);
  if (f.opcode == 0xe3) return count == 0;
  return count != 1 && (f.opcode == 0xe2 || condition_holds(kZero, before.flags) == (f.opcode == 0xe1));
}

}  // namespace

Classified classify(std::span<const uint8_t> bytes, const Registers& before) {
  Classified result;
  const auto count = [&](Event event, bool happens) { result.events[event] = happens ? 1 : 0; };
  count(Event::Instructions, true);
  const std::optional<Fields> fields = fields_of(bytes);
  if (!fields) return result;
  const Fields& f = *fields;
  result.length = f.length;

  const bool one_byte = f.map == ZYDIS_OPCODE_MAP_DEFAULT;
  const bool calls = one_byte && (f.opcode == 0xe8 || (f.opcode == 0xff && f.digit == 2));
  const bool jumps = one_byte && (f.is({0xe9, 0xeb}) || (f.opcode == 0xff && f.digit == 4));
  const bool returns = one_byte && f.is({0xc2, 0xc3});
  const std::optional<bool> conditional = conditional_outcome(f, before);
  count(Event::Branches, calls || jumps || returns || conditional.has_value());
  count(Event::TakenBranches, calls || jumps || returns || conditional.value_or(false));
  count(Event::ConditionalBranches, conditional.has_value());
  count(Event::Calls, calls);
  count(Event::Returns, returns);
  count(Event::IndirectBranches, (calls || jumps) && f.opcode == 0xff);
  const auto does = [&](Access wanted) {
    return std::ranges::any_of(std::array{named_access(f), implied_access(f)},
                               [&](Access access) { return access == wanted || access == Access::Both; });
  };
  count(Event::Loads, does(Access::Load));
  count(Event::Stores, does(Access::Store));

  result.repeats = one_byte && (f.has_f2 || f.has_f3) && (f.in(0xa4, 0xa7) || f.in(0xaa, 0xaf));
  result.pushes_flags = one_byte && f.opcode == 0x9c;
  result.is_syscall = f.is_legacy && f.map == ZYDIS_OPCODE_MAP_0F && f.opcode == 0x05;
  return result;
}

}  // namespace skidless::engine::test
