// The branches that the translator writes by hand.
#pragma once

#include <cstdint>

namespace skidless::x86 {

inline constexpr uint8_t kJmp = 0xe9;
inline constexpr uint8_t kShortJmp = 0xeb;
inline constexpr uint8_t kCall = 0xe8;
inline constexpr uint8_t kInt3 = 0xcc;
inline constexpr uint8_t kLoop = 0xe2;
inline constexpr uint8_t kJrcxz = 0xe3;
inline constexpr uint8_t kAddressSize = 0x67;
inline constexpr uint8_t kEscape = 0x0f;
inline constexpr uint8_t kJcc = 0x80;
inline constexpr uint8_t kJne = 0x85;
inline constexpr uint8_t kShortJne = 0x75;
inline constexpr uint8_t kJge = 0x8d;  // Intel fuses this with an add, and not jns
// `loop` and `jrcxz` reach only 127 bytes. Three bytes into this eight-byte nop stands a `jmp` with
// a 32-bit displacement, so they can go anywhere and still fall through without a taken branch.
inline constexpr uint8_t kIntoNop = 3;
#define NOP_HIDING_JMP 0x0f, 0x1f, 0x84, kJmp

}  // namespace skidless::x86
