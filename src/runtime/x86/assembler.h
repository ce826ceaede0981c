// The few instructions that the translator writes. Zydis's encoder searches its tables for each,
// which would cost several times the rest of a translation.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>

#include "runtime/x86/registers.h"

namespace skidless::x86 {

// A word at an offset from GS.
struct ThreadWord {
  int32_t offset;
};

struct Memory {
  Reg base;
  int32_t displacement = 0;
  Reg index = Reg::None;
  uint8_t scale_shift = 0;
};

class Assembler {
 public:
  static constexpr size_t kCapacity = 48 * 1024;

  void clear() {
    size_ = 0;
    has_overflowed_ = false;
  }
  // Then something was left out, and the code is of no use.
  bool has_overflowed() const { return has_overflowed_; }
  uint16_t size() const { return static_cast<uint16_t>(size_); }
  std::span<const uint8_t> code() const { return {code_.data(), size_}; }

  void bytes(std::span<const uint8_t> bytes) {
    if (write(size_, bytes.data(), bytes.size())) size_ += bytes.size();
  }
  void bytes(std::initializer_list<uint8_t> bytes) { this->bytes({bytes.begin(), bytes.size()}); }
  template <typename T>
  void value(T value) {
    if (write(size_, &value, sizeof value)) size_ += sizeof value;
  }
  template <typename T>
  void patch(size_t offset, T value) {
    write(offset, &value, sizeof value);
  }

  void mov(Reg to, Reg from) { registers(true, 0x89, from, to); }
  void mov(Reg to, ThreadWord from) { thread(true, 0x8b, to, from); }
  void mov(ThreadWord to, Reg from) { thread(true, 0x89, from, to); }
  void mov(Reg to, Memory from) { memory(true, 0x8b, to, from); }
  void mov(Memory to, Reg from) { memory(true, 0x89, from, to); }
  void mov32(Reg to, ThreadWord from) { thread(false, 0x8b, to, from); }
  void mov32(ThreadWord to, uint32_t constant) {
    thread(false, 0xc7, digit(0), to);
    value(constant);
  }
  void mov32(Memory to, uint32_t constant) {
    memory(false, 0xc7, digit(0), to);
    value(constant);
  }
  void mov16(Memory to, uint16_t constant) {
    bytes({0x66});
    memory(false, 0xc7, digit(0), to);
    value(constant);
  }
  void mov16(Reg to, Reg from) {
    bytes({0x66});
    registers(false, 0x89, from, to);
  }
  void movzx16(Reg to, Reg from) {
    rex(false, to, Reg::None, from);
    bytes({0x0f, 0xb7, modrm(3, to, from)});
  }
  void movzx16(Reg to, ThreadWord from) {
    bytes({0x65});
    rex(false, to, Reg::None, Reg::None);
    bytes({0x0f, 0xb7, modrm(0, to, Reg::Rsp), 0x25});
    value(from.offset);
  }
  void mov(Reg to, uint64_t constant) {
    const bool wide = constant > UINT32_MAX;
    rex(wide, Reg::None, Reg::None, to);
    value(static_cast<uint8_t>(0xb8 + low(to)));
    wide ? value(constant) : value(static_cast<uint32_t>(constant));
  }
  void lea(Reg to, Memory from) { memory(true, 0x8d, to, from); }
  void lea32(Reg to, Memory from) { memory(false, 0x8d, to, from); }
  // The caller writes the displacement.
  void begin_lea_rip(Reg to) {
    rex(true, to, Reg::None, Reg::None);
    bytes({0x8d, modrm(0, to, Reg::Rbp)});
  }

  void add(Reg to, int32_t amount) {
    registers(true, fits_byte(amount) ? 0x83 : 0x81, digit(0), to);
    fits_byte(amount) ? value(static_cast<int8_t>(amount)) : value(amount);
  }
  void add(ThreadWord to, int32_t amount) {
    thread(true, fits_byte(amount) ? 0x83 : 0x81, digit(0), to);
    fits_byte(amount) ? value(static_cast<int8_t>(amount)) : value(amount);
  }
  // Compares 1 or 4 bytes of memory with `expected`.
  void cmp(Memory with, std::span<const uint8_t> expected) {
    memory(false, expected.size() == 1 ? 0x80 : 0x81, digit(7), with);
    bytes(expected);
  }
  void cmp(Memory with, Reg reg) { memory(true, 0x39, reg, with); }

  // `condition` is the low half of a jcc's opcode.
  void set_byte_if(uint8_t condition, ThreadWord to) {
    bytes({0x65, 0x0f, static_cast<uint8_t>(0x90 | (condition & 15)), modrm(0, digit(0), Reg::Rsp), 0x25});
    value(to.offset);
  }

  void invert(Reg reg) { registers(true, 0xf7, digit(2), reg); }
  void inc(Reg reg) { registers(true, 0xff, digit(0), reg); }
  void bswap(Reg reg) {
    rex(true, Reg::None, Reg::None, reg);
    bytes({0x0f, static_cast<uint8_t>(0xc8 + low(reg))});
  }
  void push(Reg reg) {
    rex(false, Reg::None, Reg::None, reg);
    value(static_cast<uint8_t>(0x50 + low(reg)));
  }
  void push(int32_t constant) {
    bytes({0x68});
    value(constant);
  }
  // The caller writes the displacement.
  void begin_push_rip() { bytes({0xff, modrm(0, digit(6), Reg::Rbp)}); }
  void pop(Reg reg) {
    rex(false, Reg::None, Reg::None, reg);
    value(static_cast<uint8_t>(0x58 + low(reg)));
  }
  void rdfsbase(Reg to) { segment_base(0, to); }
  void rdgsbase(Reg to) { segment_base(1, to); }
  void wrgsbase(Reg from) { segment_base(3, from); }
  // lahf; seto %al
  void flags_to_ax() { bytes({0x9f, 0x0f, 0x90, 0xc0}); }
  // add $0x7f, %al; sahf
  void flags_from_ax() { bytes({0x04, 0x7f, 0x9e}); }
  // jmp *(,%rcx,8)
  void jmp_through_rcx_times_8() { bytes({0xff, 0x24, 0xcd, 0, 0, 0, 0}); }
  void jmp(ThreadWord through) { thread(false, 0xff, digit(4), through); }
  void ret() { bytes({0xc3}); }
  void nop() { bytes({0x90}); }

 private:
  static constexpr Reg digit(uint8_t number) { return Reg{number}; }
  static constexpr unsigned low(Reg reg) { return static_cast<unsigned>(reg) & 7; }
  static constexpr unsigned high(Reg reg) { return static_cast<unsigned>(reg) >> 3 & 1; }
  static constexpr bool fits_byte(int32_t number) { return number >= INT8_MIN && number <= INT8_MAX; }
  static constexpr uint8_t modrm(unsigned mod, Reg reg, Reg rm) {
    return static_cast<uint8_t>(mod << 6 | low(reg) << 3 | low(rm));
  }

  bool write(size_t offset, const void* bytes, size_t size) {
    if (size > kCapacity || offset > kCapacity - size) {
      has_overflowed_ = true;
      return false;
    }
    std::memcpy(code_.data() + offset, bytes, size);
    return true;
  }
  void rex(bool wide, Reg reg, Reg index, Reg base) {
    const unsigned bits = (wide ? 8 : 0) | high(reg) << 2 | high(index) << 1 | high(base);
    if (bits != 0) value(static_cast<uint8_t>(0x40 | bits));
  }
  void registers(bool wide, uint8_t opcode, Reg reg, Reg rm) {
    rex(wide, reg, Reg::None, rm);
    bytes({opcode, modrm(3, reg, rm)});
  }
  void thread(bool wide, uint8_t opcode, Reg reg, ThreadWord word) {
    bytes({0x65});
    rex(wide, reg, Reg::None, Reg::None);
    bytes({opcode, modrm(0, reg, Reg::Rsp), 0x25});
    value(word.offset);
  }
  void memory(bool wide, uint8_t opcode, Reg reg, Memory at) {
    rex(wide, reg, at.index, at.base);
    if (at.base == Reg::None) {
      bytes({opcode, modrm(0, reg, Reg::Rsp),
             modrm(at.scale_shift, at.index == Reg::None ? Reg::Rsp : at.index, Reg::Rbp)});
      return value(at.displacement);
    }
    const bool displaced = at.displacement != 0 || low(at.base) == low(Reg::Rbp);
    const bool short_form = fits_byte(at.displacement);
    const unsigned mod = (displaced ? 1U : 0U) + (short_form ? 0U : 1U);
    if (at.index != Reg::None || low(at.base) == low(Reg::Rsp)) {
      const Reg index = at.index == Reg::None ? Reg::Rsp : at.index;
      bytes({opcode, modrm(mod, reg, Reg::Rsp), modrm(at.scale_shift, index, at.base)});
    } else {
      bytes({opcode, modrm(mod, reg, at.base)});
    }
    if (displaced) short_form ? value(static_cast<int8_t>(at.displacement)) : value(at.displacement);
  }
  void segment_base(uint8_t operation, Reg reg) {
    bytes({0xf3});
    rex(true, Reg::None, Reg::None, reg);
    bytes({0x0f, 0xae, modrm(3, digit(operation), reg)});
  }

  size_t size_ = 0;
  bool has_overflowed_ = false;
  std::array<uint8_t, kCapacity> code_;
};

}  // namespace skidless::x86
