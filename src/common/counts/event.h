#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace skidless::counts {

// Raised whenever a change to what counts would give the same run another number.
inline constexpr int kCountingRules = 1;

enum class Event : uint8_t {
  Instructions,
  Branches,
  ConditionalBranches,
  TakenBranches,
  Calls,
  Returns,
  Loads,
  Stores,
  Syscalls,
  Cycles,
};
inline constexpr size_t kEventCount = static_cast<size_t>(Event::Cycles) + 1;

struct EventInfo {
  Event event;
  std::string_view name;
  std::array<std::string_view, 3> aliases;  // perf's spellings; unused ones are empty
  std::string_view description;
  bool modelled = false;
};

std::span<const EventInfo> all_events();
const EventInfo& info(Event event);

// The most that one instruction adds, other than one that the runtime performs.
constexpr uint64_t max_per_instruction(Event event) { return event == Event::Cycles ? 32 : 1; }

// A set of the values of a small enum.
template <typename Enum>
struct EnumSet {
  uint32_t bits = 0;

  constexpr bool has(Enum value) const { return (bits >> static_cast<unsigned>(value) & 1) != 0; }
  constexpr void add(Enum value) { bits |= 1U << static_cast<unsigned>(value); }
  constexpr bool empty() const { return bits == 0; }
  bool operator==(const EnumSet&) const = default;
};
using EventSet = EnumSet<Event>;

// A number for each event.
class Counts {
 public:
  uint64_t& operator[](Event event) { return values_[static_cast<size_t>(event)]; }
  uint64_t operator[](Event event) const { return values_[static_cast<size_t>(event)]; }
  Counts& operator+=(const Counts& other) {
    for (size_t i = 0; i < kEventCount; i++) values_[i] += other.values_[i];
    return *this;
  }
  bool operator==(const Counts&) const = default;

 private:
  std::array<uint64_t, kEventCount> values_{};
};

}  // namespace skidless::counts
