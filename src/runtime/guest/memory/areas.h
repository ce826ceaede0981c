// Which addresses are the guest's, and which of those hold code.
#pragma once

#include <vector>

#include "base/mutex.h"
#include "base/own_memory.h"
#include "runtime/engine/cache/code_cache.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/guest/memory/range_map.h"

namespace skidless::guest {

// The layout is the same in every run. It keeps to the ranges that the sanitizers leave to a program.
namespace layout {
inline constexpr GuestAddr kUserEnd{0x7fff'ffff'f000};
inline constexpr GuestRange kEverywhere{{}, kUserEnd};
inline constexpr GuestAddr kStackTop{0x7ef0'0000'0000};
inline constexpr GuestRange kData{{0x5700'0000'0000}, kStackTop};
inline constexpr GuestAddr kPieBreak{0x5512'0000'0000};
inline constexpr GuestRange kMap32Bit{{kGiB}, {2 * kGiB}};
// All that is not the guest's lies in these.
inline constexpr std::array kRuntimeRanges{engine::layout::kReserved, own_memory::kRange};

inline bool is_runtimes(GuestAddr address) {
  return std::ranges::any_of(kRuntimeRanges, [&](GuestRange own) { return own.contains(address); });
}
// A mapping that grows down takes such an address without a call, and so without an area.
inline bool can_grow_to(GuestAddr address) { return address < kStackTop && !is_runtimes(address); }
}  // namespace layout

enum class Origin : uint8_t {
  Private,
  Anonymous,  // and private
  Module,     // a file's code, mapped as a loader does
  Aliased,    // another mapping or a descriptor can change the bytes
};

struct Area {
  int protection = 0;
  Origin origin = Origin::Private;

  bool operator==(const Area&) const = default;
};

// Code, and read-only data, which may hold the pointer of an indirect jump.
bool can_be_relied_on(const Area& area);

class Areas final : public engine::CodeSource {
 public:
  using Entry = RangeMap<Area>::Entry;

  Areas();

  Fetched fetch(GuestAddr pc, std::span<uint8_t> buffer) override;
  GuestRange fixed_code_at(GuestAddr pc) override;
  GuestRange module_at(GuestAddr pc) override;
  std::optional<GuestAddr> constant_at(GuestAddr address) override;

  std::optional<Entry> find(GuestAddr address);
  std::vector<Entry> within(GuestRange range);
  // Each returns whether it has replaced something that translations may rely on.
  bool set(GuestRange range, Area area);
  bool erase(GuestRange range);

  bool is_free(GuestRange range);
  // A free place, or 0. `near` asks for one within reach of the code cache.
  GuestAddr place(uint64_t size, uint64_t alignment, bool near);
  // Nothing is placed in the stack's room, even if a program has unmapped that.
  void place_below(GuestAddr end) { data_end_ = end; }
  GuestAddr place_within(GuestRange window, uint64_t size, uint64_t alignment);
  // From now on, any code may change without a mapping call. Returns whether that was so already.
  bool distrust_all_code() { return all_code_may_change_.exchange(true); }

  // For CodeProtection: code in these cannot change, though its area is writable.
  void set_write_protected(GuestRange range, bool is_on);
  std::vector<GuestRange> write_protected(GuestRange range);

  Mutex& mutex() { return mutex_; }

 private:
  std::optional<Entry> find_fixed_code(GuestAddr pc);
  bool changes_trusted(GuestRange range, std::optional<Area> area) const;
  x86::Fault fetch_fault(GuestAddr address) const;

  GuestAddr data_end_ = layout::kData.end;
  Mutex mutex_;
  RangeMap<Area> areas_;
  // The same ranges and the cache's, merged, so that a search for a gap passes few entries.
  RangeMap<std::monostate> taken_;
  RangeMap<std::monostate> write_protected_;
  std::atomic<bool> all_code_may_change_ = false;
};

}  // namespace skidless::guest
