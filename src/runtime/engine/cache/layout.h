// Where the code cache lives. The kernel places nothing in this part of the address space, and the
// sanitizers leave it to the program.
#pragma once

#include "base/units.h"

namespace skidless::engine::layout {

// Guest code and data in this window are within reach of a 32-bit displacement from the cache.
inline constexpr GuestRange kNear = GuestRange::sized({0x5510'0000'0000}, 1792 * kMiB);

// An indirect branch goes through one of these, by the low 16 bits of its target.
inline constexpr uint64_t kJumpTableEntries = 1 << 16;
inline constexpr uint64_t kJumpTableSize = kJumpTableEntries * sizeof(uint64_t);
inline constexpr HostAddr kIndirectTable{kNear.end.raw};
inline constexpr HostAddr kReturnTable = kIndirectTable + kJumpTableSize;

// The hot code of the general segment comes first, and then that of the modules.
inline constexpr HostAddr kHotCode = kIndirectTable + kHugePageSize;
inline constexpr uint64_t kMaxCode = 126 * kMiB;
inline constexpr uint64_t kHotCodeSize = kNear.start.raw + 2 * kGiB - kHotCode.raw - kHugePageSize;

// A segment's cold code and fragments lie at offsets in proportion to that of its hot code.
inline constexpr HostAddr kColdCode{kNear.start.raw + 2 * kGiB};
inline constexpr uint64_t kColdPerHot = 4;
inline constexpr uint64_t kFragments = kColdCode.raw + kGiB;
static_assert(kColdPerHot * kHotCodeSize <= kGiB);

// So do its block counters, which each thread has.
inline constexpr uint32_t kHotPerCounter = 64;

// Every process of a run maps the tool's part of the shared memory here, so it can hold plain pointers.
inline constexpr uint64_t kToolMemory = kFragments + kGiB;

inline constexpr GuestRange kReserved{kNear.end, {kToolMemory + 2 * kGiB}};

}  // namespace skidless::engine::layout
