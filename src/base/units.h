// Guest and host share one address space, so mixing their addresses up often would not even crash.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace skidless {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = kKiB * kKiB;
inline constexpr uint64_t kGiB = kMiB * kKiB;
inline constexpr uint64_t kPageSize = 4 * kKiB;
inline constexpr uint64_t kHugePageSize = 2 * kMiB;

constexpr uint64_t align_down(uint64_t value, uint64_t unit) { return value & ~(unit - 1); }
constexpr uint64_t align_up(uint64_t value, uint64_t unit) { return align_down(value + unit - 1, unit); }

template <typename Tag>
struct Address {
  uint64_t raw = 0;

  auto operator<=>(const Address&) const = default;
  constexpr Address operator+(uint64_t bytes) const { return {raw + bytes}; }
  constexpr Address operator-(uint64_t bytes) const { return {raw - bytes}; }
  constexpr uint64_t operator-(Address other) const { return raw - other.raw; }
  constexpr Address page_down() const { return {align_down(raw, kPageSize)}; }
  constexpr Address page_up() const { return {align_up(raw, kPageSize)}; }
};

// The guest's own memory. It may fault, so it is read and written through runtime/engine/guest_memory.h.
using GuestAddr = Address<struct GuestTag>;
// Translated code.
using HostAddr = Address<struct HostTag>;

struct GuestRange {
  GuestAddr start;
  GuestAddr end;

  static constexpr GuestRange sized(GuestAddr start, uint64_t size) { return {start, start + size}; }
  constexpr uint64_t size() const { return end - start; }
  constexpr bool empty() const { return end <= start; }
  constexpr bool contains(GuestAddr address) const { return start <= address && address < end; }
  constexpr bool overlaps(GuestRange other) const { return !clipped_to(other).empty(); }
  constexpr GuestRange clipped_to(GuestRange other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  bool operator==(const GuestRange&) const = default;
};

// Guest instructions retired.
struct InsnCount {
  uint64_t raw = 0;

  static constexpr InsnCount never() { return {std::numeric_limits<uint64_t>::max()}; }
  auto operator<=>(const InsnCount&) const = default;
  constexpr InsnCount operator+(uint64_t more) const { return {raw + more}; }
  constexpr uint64_t operator-(InsnCount other) const { return raw - other.raw; }
};

}  // namespace skidless
