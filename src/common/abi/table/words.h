// The words that rows are written in. A number after `counted_by` and its like is an argument's index.
#pragma once

#include <algorithm>

#include "common/abi/table/row.h"

// A row's key and name.
#define SKIDLESS_NAMED(constant) static_cast<uint32_t>(constant), #constant

namespace skidless::abi {

inline constexpr Arg kInt{Show::Int};
inline constexpr Arg kLong{Show::Long};
inline constexpr Arg kSize{Show::Size};
inline constexpr Arg kHex{Show::Hex};
inline constexpr Arg kMode{Show::Mode};
inline constexpr Arg kSignal{Show::Signal};
inline constexpr Arg kFd{Show::Descriptor};
inline constexpr Arg kDirectory{Show::Directory};
inline constexpr Arg kText{Show::Text};
// An address that the kernel does not write through.
inline constexpr Arg kIn{Show::Pointer};

struct Count {
  uint8_t argument;
  uint8_t unit;
  uint16_t head;
};
constexpr Count counted_by(uint8_t argument, uint8_t unit = 1, uint16_t head = 0) {
  return {argument, unit, head};
}

constexpr Arg output(Shape shape, Extent extent, Count count = {}) {
  return {Show::Pointer, shape, extent, count.argument, 0, count.unit, count.head};
}
constexpr Arg out(uint16_t size) { return output(Shape::Fixed, Extent::Whole, {.head = size}); }
constexpr Arg out(Count count) { return output(Shape::Array, Extent::Whole, count); }
constexpr Arg filled(Count count) { return output(Shape::Array, Extent::Result, count); }
constexpr Arg changed(uint16_t size) { return output(Shape::Fixed, Extent::Changes, {.head = size}); }
constexpr Arg changed(Count count) { return output(Shape::Array, Extent::Changes, count); }
constexpr Arg changed_bits(uint8_t by) { return output(Shape::Bits, Extent::Changes, {by}) | Arg::Lenient; }
constexpr Arg self_sized(uint16_t head, uint8_t count_offset, uint8_t unit) {
  return output(Shape::SelfSized, Extent::Changes, {count_offset, unit, head});
}
constexpr Arg indirect(uint8_t size_offset, Extent extent) {
  return output(Shape::Indirect, extent, {size_offset, 1, 16});
}
constexpr Arg vectors(uint8_t by) { return output(Shape::Vectors, Extent::Result, {by}); }
// The argument `by` must be kLength.
constexpr Arg sized_by_word(uint8_t by) { return output(Shape::LengthWord, Extent::Word, {by, 1}); }
inline constexpr Arg kLength = changed(4);
// The time that was left when the call ended.
inline constexpr Arg kTimeLeft = changed(16) | Arg::Lenient;

inline constexpr Waiting kNeverWaits{};
inline constexpr Waiting kMayWait{Blocking::Maybe};
inline constexpr Waiting kWaitsOnDescriptor{Blocking::OnDescriptor};
constexpr Waiting may_wait_unless(uint8_t argument, uint32_t flags) {
  return {Blocking::Maybe, argument, flags};
}

constexpr RefusalRule refused(RefusalReason reason, uint8_t error) { return {reason, error}; }

// Sorts the rows by key. Two with one key fail to compile.
template <size_t Size>
consteval std::array<Row, Size> sorted(const Row (&rows)[Size]) {
  std::array<Row, Size> table{};
  std::ranges::copy(rows, table.begin());
  std::ranges::sort(table, {}, &Row::key);
  if (std::ranges::adjacent_find(table, {}, &Row::key) != table.end()) __builtin_trap();
  return table;
}

}  // namespace skidless::abi
