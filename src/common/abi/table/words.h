// The words that rows are written in. A number after `counted_by` and its like is an argument's index.
#pragma once

#include <fcntl.h>

#include <algorithm>

#include "common/abi/table/row.h"

// A row's key and name.
#define SKIDLESS_NAMED(constant) static_cast<uint32_t>(constant), #constant

namespace skidless::abi {

inline constexpr Arg kInt{Type::Int};
inline constexpr Arg kLong{Type::Long};
inline constexpr Arg kSize{Type::Size};
inline constexpr Arg kHex{Type::Hex};
inline constexpr Arg kMode{Type::Mode};
inline constexpr Arg kSignal{Type::Signal};
inline constexpr Arg kPid{Type::Pid};
inline constexpr Arg kFd{Type::Descriptor};
inline constexpr Arg kDirectory{Type::Directory};
inline constexpr Arg kText{Type::Text};
inline constexpr Arg kPath{Type::Path};
inline constexpr Arg kLinkPath = kPath | Arg::NoFollow;
inline constexpr Arg kMilliseconds{Type::Milliseconds};
inline constexpr Arg kTimespec{Type::Timespec};
inline constexpr Arg kMask{Type::SignalMask};
inline constexpr Arg kMaskAndSize{Type::SignalMaskAndSize};
// An address that the kernel does not write through.
inline constexpr Arg kIn{Type::Pointer};

constexpr Arg path_unless(uint8_t argument, uint32_t no_follow = AT_SYMLINK_NOFOLLOW) {
  return {.type = Type::Path, .by = argument, .link_flag = no_follow};
}
constexpr Arg path_if(uint8_t argument) { return path_unless(argument, AT_SYMLINK_FOLLOW) | Arg::NoFollow; }

struct Count {
  uint8_t argument;
  uint8_t unit;
  uint16_t head;
};
constexpr Count counted_by(uint8_t argument, uint8_t unit = 1, uint16_t head = 0) {
  return {argument, unit, head};
}

constexpr Arg output(Shape shape, Extent extent, Count count = {}) {
  return {Type::Pointer, shape, extent, count.argument, 0, count.unit, count.head};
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
// A timeout that the kernel replaces with the time that was left.
constexpr Arg time_left(Type type) {
  Arg timeout = changed(16) | Arg::Lenient;
  timeout.type = type;
  return timeout;
}

inline constexpr Waiting kNeverWaits{};
inline constexpr Waiting kMayWait{Blocking::Maybe};
inline constexpr Waiting kWaitsOnDescriptor{Blocking::OnDescriptor};
constexpr Waiting may_wait_unless(uint8_t argument, uint32_t flags) {
  return {Blocking::Maybe, argument, flags};
}

constexpr RefusalRule refused(RefusalReason reason, uint8_t error) { return {reason, error}; }

inline constexpr RefusalRule kLeftToRecorder{RefusalReason::LeftToRecorder, ENOSYS};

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
